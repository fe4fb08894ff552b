// Who has decided a gate, and what came of that, in words.

import { hasEnded } from "./api.js";
import { h } from "./dom.js";
import { date } from "./format.js";
import { captioned, revealed } from "./parts.js";
import { session } from "./session.js";
import { isBlank, readable } from "./values.js";

/** @import { Gate, Outcome, Vote } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @type {Record<string, string>} */
const DECISION_WORDS = {
  approve: "approved this",
  reject: "rejected this",
  answer: "answered",
  "in_doubt approve": "had it sent again",
  "in_doubt reject": "said that it did not happen",
  "in_doubt answer": "said that it happened",
  "undo approve": "had it undone",
  "undo reject": "left it as it is",
  "undo answer": "undid it by hand",
  "event answer": "sent the event",
};

/** @type {(gate: Gate, vote: Vote) => HTMLElement} */
export function voteLine(gate, { by, decision, args, reason, verified, at }) {
  const who = by === session.name ? "You" : gate.approvers && !verified ? `${by} (not signed in)` : by;
  const did = `${DECISION_WORDS[`${gate.kind} ${decision}`] ?? DECISION_WORDS[decision]}${args ? " as edited" : ""}`;
  return h("p", {}, revealed(`${who} ${did} on ${date(at)}.${reason ? ` Reason: ${reason}` : ""}`));
}

/** @param {Outcome} outcome Whether it is unlikely to change again. */
export const isSettled = ({ calls, run_status }) =>
  hasEnded(run_status) ||
  (run_status === "waiting" && calls.length > 0 && calls.every(({ status }) => status !== "pending"));

/** @type {(gate: Gate, outcome: Outcome) => Child[]} */
export function outcomeLines(gate, { status, decisions, calls, run_status, run_error }) {
  const last = status === "decided" ? decisions.at(-1) : undefined;
  // Any other decision is itself the end of its call.
  const made = gate.tool && last?.decision !== "approve" ? [] : calls;
  return [
    ...decisions.map((vote) => voteLine(gate, vote)),
    status === "expired" && h("p", {}, "The deadline passed before this was decided."),
    status === "withdrawn" && h("p", {}, "The run no longer waits for this."),
    last?.args !== undefined && captioned("As edited", readable(last.args, gate.schema)),
    last?.value !== undefined && !isBlank(last.value) && gate.kind !== "undo" && readable(last.value, gate.schema),
    ...made.map(callLine),
    hasEnded(run_status) &&
      h(
        "p",
        run_error ? "notice failed" : "",
        run_error
          ? `The run has failed: ${run_error}`
          : `The run ${run_status === "cancelled" ? "was" : "has"} ${run_status}.`,
      ),
  ];
}

/** @param {Outcome["calls"][number]} call */
function callLine({ tool, status, output, error }) {
  const name = h("code", {}, tool);
  if (status === "failed") return h("p", "notice failed", name, ` then failed: ${error}`);
  if (status === "in_doubt")
    return h("p", "notice failed", name, " was sent and gave no answer, so someone must look into it.");
  if (status === "pending") return h("p", {}, name, " has not finished yet.");
  return h("details", {}, h("summary", {}, name, " then succeeded."), readable(output));
}
