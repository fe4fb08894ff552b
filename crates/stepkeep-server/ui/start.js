// What the server can start, and a form for each.

import { get, postWithFiles } from "./api.js";
import { filePicker } from "./attachments.js";
import { h } from "./dom.js";
import { draft, dropDraft } from "./drafts.js";
import { editor } from "./editor.js";
import { once } from "./once.js";
import { captioned, empty, form, labelled, named, runAddress, select, submit } from "./parts.js";
import { session } from "./session.js";

/** @import { Catalog, Flow } from "./api.js" */

const MODES = ["read-only", "ask", "auto"];
const MESSAGE = { properties: { message: { type: "string", title: "Message" } }, required: ["message"] };

/** @type {import("./app.js").Page} */
export async function startPage({ name }) {
  /** @type {Catalog} */
  const { flows, faults, mode } = await get("flows");
  if (name) {
    const flow = flows.find((flow) => flow.name === name);
    if (!flow) throw new Error(`This server has no ${name}.`);
    const { element } = draft(`start ${name}`, () => ({ element: startForm(flow, mode) }));
    return h("div", "narrow stack", h("h1", {}, `Start ${flow.name}`), about(flow), element);
  }
  const cards = flows.map((flow) => {
    const title = h("div", "name", h("h2", {}, flow.name), h("span", "badge", flow.kind));
    return h("a", { class: "card flow stack", href: `#/start/${encodeURIComponent(flow.name)}` }, title, about(flow));
  });
  const broken = faults.map(({ file, message }) => h("div", "card", captioned(file, h("pre", {}, message))));
  return h(
    "div",
    "narrow stack",
    h("h1", {}, "Start a run"),
    flows.length
      ? h("div", "tiles", cards)
      : empty("Nothing is served", "Put a flow, an agent or a team in the folder."),
    faults.length > 0 && [
      h("h2", {}, "Files that do not load"),
      h("p", "muted", "If one loaded before, that version is still served."),
      ...broken,
    ],
  );
}

/** @param {Flow} flow */
const about = (flow) => [
  flow.description && h("p", "muted", flow.description),
  ...flow.triggers.map((trigger) => h("small", {}, `Trigger: ${trigger}`)),
  ...missingRequirements(flow),
];

/** @param {Flow} flow */
export const missingRequirements = (flow) =>
  flow.lacks.map((lack) => h("p", "notice waiting", `It cannot run here: ${lack}`));

/** @param {any} schema The files are chosen apart from the form's fields. */
function withoutAttachments(schema) {
  if (schema.properties?.attachments?.type !== "array" || schema.properties.attachments.items?.type === "string")
    return schema;
  const properties = Object.fromEntries(Object.entries(schema.properties).filter(([name]) => name !== "attachments"));
  return {
    ...schema,
    properties,
    required: schema.required?.filter((/** @type {string} */ name) => name !== "attachments"),
  };
}

/** @type {(flow: Flow, loosest: string) => HTMLElement} */
function startForm(flow, loosest) {
  const schema = flow.input_schema ? withoutAttachments(flow.input_schema) : flow.kind === "flow" ? null : MESSAGE;
  const input = editor("Input", schema, undefined, Boolean(schema));
  const [id, topic, labels] = [1, 2, 3].map(() => h("input", { autocapitalize: "off" }));
  const picker = filePicker();
  const mode = select(named(MODES.slice(0, MODES.indexOf(loosest) + 1)), loosest);
  const options = h(
    "div",
    "stack",
    labelled("Mode", mode, "No looser than the server's"),
    labelled("Run id", id, "optional"),
    labelled("Topic", topic, "Goes on with your conversation on this topic · optional"),
    labelled("Labels", labels, "To find it by, as in team=billing, ticket=1042 · optional"),
  );
  /** @param {unknown} value */
  async function start(value) {
    const pairs = labels.value
      .split(",")
      .filter((pair) => pair.trim())
      .map((pair) => /^\s*([^=]*?)\s*(?:=\s*(.*?)\s*)?$/.exec(pair) ?? []);
    const fields = {
      flow: flow.name,
      input: value,
      user: session.name,
      mode: mode.value,
      topic: topic.value.trim() || undefined,
      labels: Object.fromEntries(pairs.map(([, name, text = ""]) => [name, text])),
    };
    const run = await once(`start ${flow.name}`, (drawn) =>
      postWithFiles("runs", { ...fields, id: id.value.trim() || drawn }, picker.files()),
    );
    dropDraft(`start ${flow.name}`);
    location.hash = runAddress(run.id);
  }
  const more = h("details", "options", h("summary", {}, "Options"), options);
  return h(
    "div",
    "card",
    form(
      () => input.submit(start),
      input.element,
      picker.element,
      more,
      h("div", "buttons", submit("Start"), picker.button),
    ),
  );
}
