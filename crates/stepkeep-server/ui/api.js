// Requests to the server, and the shapes of its answers.

import { parse } from "./json.js";
import { forget, session } from "./session.js";

/**
 * @typedef {{id: string, run: string, flow: string, step: string, path: string, prompt: string,
 *   kind: "approval" | "question" | "in_doubt" | "tool" | "budget" | "event" | "undo", found: unknown,
 *   tool: string | null, arguments: unknown, event: string | null, schema: any, deadline: string | null,
 *   approvers: "user" | {group: string | null, count: number} | null, votes: Vote[], digest: string}} Gate
 * @typedef {{decision: string, by: string, verified: boolean, at: string, args?: unknown}} Vote
 * @typedef {{id: string, flow: string, status: string, created_at: string, updated_at: string}} Summary
 * @typedef {{step: string, tool: string, arguments: unknown}} Call
 * @typedef {{kind: string, message: string, step?: string}} Failure
 * @typedef {Summary & {user: string, started_by: string | null, topic: string | null, output: unknown, state: unknown, error: Failure | null,
 *   gates: Gate[], in_doubt: Call[], undone: Call[], warnings: string[],
 *   waiting_for: string[], usage: {model_calls: number, tool_calls: number, input_tokens: number,
 *   output_tokens: number, cost_usd: unknown}}} Run
 * @typedef {{name: string, kind: string, description: string, input_schema: any, triggers: string[],
 *   lacks: string[]}} Flow
 * @typedef {{flows: Flow[], faults: {file: string, message: string}[], mode: string}} Catalog
 * @typedef {{type: string, seq: number, time: string} & Record<string, any>} Entry
 * @typedef {Record<string, string | number | null | undefined>} Query
 */

export const ENDED = "Your sign-in has ended. Please sign in again.";

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} detail */
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** @type {(path: string, query?: Query, init?: RequestInit, token?: string) => Promise<Response>} */
export async function request(path, query = {}, init = {}, token = session.token) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  // A header holds bytes, and the server reads them as UTF-8.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  const headers = { authorization, "content-type": "application/json" };
  const answer = await fetch(`v1/${path}?${new URLSearchParams(given)}`, { ...init, headers }).catch(() => {
    throw new Error("The server cannot be reached.");
  });
  if (answer.ok) return answer;
  const isOurs = token !== "" && token === session.token && !session.link;
  if (answer.status === 401 && isOurs) forget(ENDED);
  const problem = await answer.json().catch(() => ({}));
  throw new Refusal(answer.status, problem.detail ?? `The server answered with status ${answer.status}.`);
}

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = async (path, query) => parse(await (await request(path, query)).text());

/** @type {(path: string, body: unknown, query?: Query) => Promise<any>} */
export const post = async (path, body, query) =>
  parse(await (await request(path, query, { method: "POST", body: JSON.stringify(body) })).text());

/** @type {(id: string, ...rest: string[]) => string} */
export const runPath = (...parts) => ["runs", ...parts].map(encodeURIComponent).join("/");

/** @param {string} status */
export const hasEnded = (status) => ["completed", "failed", "cancelled"].includes(status);
