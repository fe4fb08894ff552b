// Starts the tool `order` as a task and prints its id. After a line on standard input, it follows the task to its end.
// Usage: node task_client.mjs FOLDER_WITH_THE_PACKAGE URL TOKEN

import { once } from "node:events";
import { createRequire } from "node:module";

const [folder, url, token] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const { Client, StreamableHTTPClientTransport } = require("@modelcontextprotocol/client");
const { TasksClientExtension } = require("@modelcontextprotocol/client/ext/tasks");

const tasks = new TasksClientExtension();
const options = { versionNegotiation: { mode: "auto" }, capabilities: { elicitation: {} }, extensions: [tasks] };
const client = new Client({ name: "test", version: "1" }, options);
const requestInit = { headers: { authorization: `Bearer ${token}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));

const { taskId } = (await tasks.callTool({ name: "order", arguments: {} })).task;
console.log(taskId);
await once(process.stdin, "data");

async function answer({ inputRequests = {} }) {
  for (const key of Object.keys(inputRequests)) {
    await tasks.update(taskId, { [key]: { action: "accept", content: { size: "M" } } });
  }
}
console.log(JSON.stringify(await tasks.waitFor(taskId, { pollIntervalMs: 50, onUpdate: answer })));
await client.close();
