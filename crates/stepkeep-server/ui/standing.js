// How a run stands, in words.

import { get, hasEnded } from "./api.js";
import { h } from "./dom.js";
import { count, date, dollars, tokens, took } from "./format.js";
import { badge, button, captioned, figures, runLink } from "./parts.js";
import { readable } from "./values.js";

/** @import { Catalog, Run, Summary } from "./api.js" */
/** @import { Child } from "./dom.js" */
/** @import { Row } from "./journal.js" */

/** @param {Run} run */
export const facts = ({ usage, ...run }) =>
  figures({
    Started: date(run.created_at),
    Took: hasEnded(run.status) && took(run),
    "Started by": run.started_by,
    User: run.user !== "user" && run.user,
    Topic: run.topic,
    "Model calls": usage.model_calls.toLocaleString("en"),
    "Tool calls": usage.tool_calls.toLocaleString("en"),
    Tokens: usage.model_calls > 0 && tokens(usage),
    Cost: usage.model_calls > 0 && (usage.cost_usd === null ? "unknown" : dollars(usage.cost_usd)),
  });

/** @type {(run: Run, forks: Summary[]) => Child[]} */
export function family({ id, forked_from }, forks) {
  const compare = h("a", { href: `#/compare/${encodeURIComponent(id)}` }, "Compare with it");
  return [
    forked_from && h("span", {}, "A fork of ", runLink(forked_from), " · ", compare),
    forks.length > 0 && h("span", {}, "Its forks:"),
    ...forks.map((fork) => h("span", {}, runLink(fork.id), " ", badge(fork.status))),
  ];
}

/** @type {(run: Run, row: Row | undefined, reveal: (row: Row) => void) => Child} */
export function failure({ error, can_resume, status }, row, reveal) {
  const [item, request] = [row?.first.item, row?.first.request];
  return (
    error &&
    h(
      "div",
      "notice failed stack failure",
      h("p", {}, `Failed${error.step ? ` at ${error.step}` : ""}: ${error.message}`),
      item !== undefined && row?.kind === "tool" && captioned(`Item ${item} was sent as`, readable(request)),
      status === "failed" && !can_resume && h("p", {}, "A resume would only fail again. Mend its flow, and fork it."),
      row && button("Show where it failed", () => reveal(row), "quiet"),
    )
  );
}

/** @type {(run: Run) => Child[]} */
export function notices(run) {
  const doubts = run.in_doubt.map((call) => {
    const text = `Nobody knows whether ${call.tool} took effect in ${call.step}. Look in the other system.`;
    return h("div", "notice failed stack", h("p", {}, text), readable(call.arguments));
  });
  const undone = run.undone.map((call) =>
    h("div", "notice stack", h("p", {}, `Undone: ${call.tool} in ${call.step}`), readable(call.arguments)),
  );
  // An open gate speaks for itself.
  const waits = run.status === "waiting" && run.gates.length === 0 ? run.waiting_for : [];
  return [
    ...doubts,
    ...undone,
    ...run.warnings.map((warning) => h("p", "notice waiting", warning)),
    ...waits.slice(0, 5).map((wait) => h("p", "notice", `Waiting for ${wait}`)),
  ];
}

/** @type {(run: Run) => Promise<string[]>} */
export async function whyQueued({ flow, updated_at }) {
  // Most runs are queued for a moment only.
  if (Math.abs(Date.now() - Date.parse(updated_at)) < 2000) return [];
  /** @type {[Catalog, {workers: {runs: string[]}[]}]} */
  const [{ flows }, { workers }] = await Promise.all([get("flows"), get("workers")]);
  const lacks = flows.find(({ name }) => name === flow)?.lacks ?? [];
  if (lacks.length > 0) return lacks.map((lack) => `It is queued, since this server cannot run it: ${lack}`);
  const busy = workers.flatMap(({ runs }) => runs).length;
  if (busy > 0) return [`It is queued until a worker has room. They are driving ${count(busy, "run")}.`];
  return [
    "It is queued, and no worker has taken it. Start one that has its code and its variables; a worker's log says why it passes a run over.",
  ];
}
