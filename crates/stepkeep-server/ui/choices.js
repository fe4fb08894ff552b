// The ways to decide each kind of gate, in its own words.

import { post, runPath } from "./api.js";
import { editor } from "./editor.js";
import { same } from "./json.js";
import { once } from "./once.js";
import { resolve } from "./schema.js";
import { session } from "./session.js";

/** @import { Gate, GateKind } from "./api.js" */
/** @import { Editor } from "./editor.js" */

/**
 * A choice with an editor or a warning shows that first, and `confirm` then sends it.
 * @typedef {{is: string, label: string, send: (value?: unknown) => Promise<unknown>, edit?: () => Editor,
 *   warning?: string, confirm?: string}} Choice
 */

/** @type {Record<GateKind, [name: string, help?: string]>} */
export const KINDS = {
  approval: ["Approval"],
  question: ["Question"],
  in_doubt: [
    "In doubt",
    "This call was sent and no answer came back, so nobody knows whether it took effect. Look in the other system " +
      "before you choose.",
  ],
  tool: ["Result needed", "This tool has no implementation here. Do what it stands for, and give the result."],
  budget: ["Budget"],
  undo: ["Undo", "This call took effect, and its run has failed or been cancelled. It stands until it is undone."],
  event: ["Event", "The run goes on when this event comes. You can send it yourself; it ends the oldest wait for it."],
};

/** @type {(gate: Gate) => Choice[]} Each names the arguments that `gate` has, so none can decide others. */
export function choices(gate) {
  /** @param {object} body */
  const decide = (body) =>
    post(runPath(gate.run, "gates", gate.id), { ...body, by: session.name, digest: gate.digest });
  /** @type {(label: string) => Choice} */
  const approve = (label) => ({ is: "approve", label, send: () => decide({ decision: "approve" }) });
  /** @type {(label: string, confirm?: string) => Choice} */
  const reject = (label, confirm) => ({
    is: "reject",
    label,
    confirm,
    edit: () => editor("Reason", { type: "string" }, undefined, false),
    send: (reason) => decide({ decision: "reject", reason }),
  });
  /** @type {(label: string, value: unknown) => Choice} */
  const say = (label, value) => ({ is: "answer", label, send: () => decide({ decision: "answer", value }) });
  /** @type {(label: string, what: string, confirm?: string, isRequired?: boolean) => Choice} */
  const answer = (label, what, confirm, isRequired) => ({
    is: "answer",
    label,
    confirm,
    edit: () =>
      editor(what, gate.schema ?? (gate.kind === "question" ? { type: "string" } : {}), undefined, isRequired),
    send: (value = null) => decide({ decision: "answer", value }),
  });
  /** @type {Choice} */
  const edit = {
    is: "edit",
    label: "Edit",
    confirm: "Approve as edited",
    edit: () => editor("Arguments", gate.schema, gate.arguments),
    send: (args) => decide({ decision: "approve", args: same(args, gate.arguments) ? undefined : args }),
  };
  /** @type {Choice} */
  const signal = {
    is: "signal",
    label: "Send the event",
    edit: () => editor("Value", gate.schema, undefined, false),
    send: (value = null) =>
      once(`signal ${gate.run}/${gate.id}`, (id) =>
        post(
          runPath(gate.run, "signals", gate.event ?? ""),
          value,
          { by: session.name, gate: gate.id },
          { "idempotency-key": id },
        ),
      ),
  };
  const isBoolean = resolve(gate.schema, gate.schema).type === "boolean";
  const all = {
    approval: [approve("Approve"), edit, reject("Reject")],
    question: isBoolean
      ? [say("Yes", true), say("No", false)]
      : [approve("Approve"), answer("Answer", "Answer"), reject("Reject")],
    in_doubt: [
      {
        ...answer("It happened", "What you found", "Record that it happened", false),
        send: (/** @type {unknown} */ found) => decide({ decision: "answer", value: asResult(gate, found ?? null) }),
      },
      reject("It did not happen", "Record that it did not"),
      {
        ...approve("Send it again"),
        warning: "If the first call did take effect, this may do it a second time.",
        confirm: "Yes, send it again",
      },
    ],
    tool: [answer("Give the result", "Result"), reject("Fail the call")],
    budget: [approve("Grant as much again"), reject("Fail the run")],
    event: [signal],
    undo: [approve("Undo it"), say("I have undone it", true), reject("Leave the call", "Leave it as it is")],
  }[gate.kind];
  return all.filter(({ is }) => is === "signal" || gate.choices.includes(is));
}

/** @type {(gate: Gate, found: unknown) => unknown} An agent would take bare words for what its tool has said. */
const asResult = (gate, found) =>
  gate.by_agent && typeof found === "string"
    ? `A person has checked this call, and it did happen. They say: ${found}`
    : found;
