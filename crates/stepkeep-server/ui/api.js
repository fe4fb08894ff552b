// Requests to the server, and the shapes of its answers.

import { parse } from "./json.js";
import { endSession, session } from "./session.js";

/**
 * @typedef {"approval" | "question" | "in_doubt" | "tool" | "budget" | "event" | "undo"} GateKind
 * @typedef {{id: string, run: string, flow: string, step: string, path: string, prompt: string, kind: GateKind,
 *   found: unknown, tool: string | null, arguments: any, event: string | null, schema: any, deadline: string | null,
 *   approvers: "user" | {group: string | null, count: number} | null, votes: Vote[], digest: string,
 *   opened_at: string, input: unknown, attachments: import("./attachments.js").Attachment[],
 *   by_agent: boolean, reason: string | null, description: string | null, sent_at: string | null,
 *   idempotency_key: string | null, choices: string[], not_yours: string | null}} Gate
 * @typedef {{gates: Gate[], count: number}} Inbox
 * @typedef {{decision: string, by: string, verified: boolean, at: string, args?: unknown, reason?: string,
 *   value?: unknown}} Vote
 * @typedef {{status: "open" | "decided" | "expired" | "withdrawn", decisions: Vote[], run_status: string,
 *   run_error: string | null, calls: {tool: string, status: string, output: unknown, error: string | null}[]}} Outcome
 * @typedef {{id: string, flow: string, status: string, created_at: string, updated_at: string, user: string,
 *   topic: string | null, forked_from: string | null, labels: Record<string, string>}} Basics
 * @typedef {Basics & {about: string, failure: string | null, cost_usd: unknown}} Summary
 * @typedef {{step: string, tool: string, arguments: unknown}} Call
 * @typedef {{kind: string, message: string, step?: string}} Failure
 * @typedef {Basics & {started_by: string | null, output: unknown, state: unknown, error: Failure | null,
 *   gates: unknown[], in_doubt: Call[], undone: Call[], warnings: string[], can_resume: boolean,
 *   waiting_for: string[], usage: {model_calls: number, tool_calls: number, input_tokens: number,
 *   output_tokens: number, cost_usd: unknown}}} Run
 * @typedef {{name: string, kind: string, description: string, input_schema: any, triggers: string[],
 *   lacks: string[]}} Flow
 * @typedef {{flows: Flow[], faults: {file: string, message: string}[], mode: string}} Catalog
 * @typedef {{type: string, seq: number, time: string} & Record<string, any>} Entry
 * @typedef {Record<string, string | number | null | undefined>} Query
 */

export const SESSION_ENDED = "Your sign-in has ended. Please sign in again.";

/** In milliseconds. A cancel may take 15 seconds. */
const REQUEST_TIMEOUT = 20_000;
const UPLOAD_TIMEOUT = 120_000;

/** The server answered, and said no. */
export class Refusal extends Error {
  /** @param {number} status @param {string} detail @param {{pointer: string, detail: string}[]} errors */
  constructor(status, detail, errors = []) {
    super(detail);
    this.status = status;
    this.errors = errors;
  }
}

/** Whether the request has certainly changed nothing. @param {unknown} error */
export const wasRefused = (error) => error instanceof Refusal && error.status < 500;

/** @param {Error} error @returns {never} */
function throwNetworkError(error) {
  throw new Error(error.name === "TimeoutError" ? "The server does not answer." : "The server cannot be reached.");
}

/** @type {(path: string, query?: Query, init?: RequestInit, token?: string) => Promise<Response>} */
export async function request(path, query = {}, init = {}, token = session.token) {
  const given = Object.entries(query).flatMap(([name, value]) => (value ? [[name, String(value)]] : []));
  // A header holds bytes, and the server reads them as UTF-8.
  const authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}`;
  // The browser names a form's type itself, with the boundary of its parts.
  const type = init.body instanceof FormData ? undefined : { "content-type": "application/json" };
  const headers = { authorization, ...type, ...init.headers };
  const options = { signal: AbortSignal.timeout(REQUEST_TIMEOUT), ...init, headers };
  const answer = await fetch(`v1/${path}?${new URLSearchParams(given)}`, options).catch(throwNetworkError);
  if (answer.ok) return answer;
  const isOurs = token !== "" && token === session.token && !session.link;
  if (answer.status === 401 && isOurs) endSession(SESSION_ENDED);
  const { detail, errors } = await answer.json().catch(() => ({}));
  throw new Refusal(answer.status, detail ?? `The server answered with status ${answer.status}.`, errors);
}

/** @param {Response} answer */
const read = async (answer) => parse(await answer.text().catch(throwNetworkError));

/** @type {(path: string, query?: Query) => Promise<any>} */
export const get = async (path, query) => read(await request(path, query));

/** @type {(path: string, body: unknown, query?: Query, headers?: Record<string, string>) => Promise<any>} */
export const post = async (path, body, query, headers) =>
  read(await request(path, query, { method: "POST", body: JSON.stringify(body), headers }));

/** @type {(path: string, fields: Record<string, unknown>, files: File[], headers?: Record<string, string>) => Promise<any>} */
export async function postWithFiles(path, fields, files, headers) {
  if (files.length === 0) return post(path, fields, {}, headers);
  const body = new FormData();
  for (const [name, value] of Object.entries(fields).filter(([, value]) => value !== undefined)) {
    body.append(name, typeof value === "string" && name !== "input" ? value : JSON.stringify(value));
  }
  for (const file of files) body.append("file", file);
  return read(await request(path, {}, { method: "POST", body, headers, signal: AbortSignal.timeout(UPLOAD_TIMEOUT) }));
}

/** @type {(id: string, ...rest: string[]) => string} */
export const runPath = (...parts) => ["runs", ...parts].map(encodeURIComponent).join("/");

/** @param {string} status */
export const hasEnded = (status) => ["completed", "failed", "cancelled"].includes(status);
