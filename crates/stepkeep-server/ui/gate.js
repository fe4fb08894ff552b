// One open gate: what it asks, and the ways to decide it.

import { post, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { editor } from "./editor.js";
import { date, timeLeft } from "./format.js";
import { hides, same } from "./json.js";
import { attempts, button, captioned, exact, form, revealed, runLink, submit, toast } from "./parts.js";
import { mayDecide, mayOperate, session } from "./session.js";

/** @import { Gate, Vote } from "./api.js" */
/** @import { Editor } from "./editor.js" */

/**
 * A choice with an editor opens it, and `confirm` then sends it.
 * @typedef {{label: string, done: string, send: (value: unknown) => Promise<unknown>, edit?: () => Editor,
 *   confirm?: string}} Choice
 */

/** @type {Record<Gate["kind"], [name: string, help?: string]>} */
const KINDS = {
  approval: ["Approval"],
  question: ["Question"],
  in_doubt: [
    "In doubt",
    "This call was sent and no answer came back, so nobody knows whether it took effect. Look in the other system " +
      "before you choose: if it did, sending it again may do it twice.",
  ],
  tool: ["Result needed", "This tool has no implementation here. Do what it stands for, and give the result."],
  budget: ["Budget"],
  undo: ["Undo", "This call took effect, and its run has failed or been cancelled. It stands until it is undone."],
  event: ["Event", "The run goes on when this event comes. You can send it yourself; it ends the oldest wait for it."],
};

/** @type {(gate: Gate) => Choice[]} */
function choices(gate) {
  /** @param {object} body */
  const decide = (body) =>
    post(runPath(gate.run, "gates", gate.id), { ...body, by: session.name, digest: gate.digest });
  /** @type {(label: string) => Choice} */
  const approve = (label) => ({ label, done: "Approved", send: () => decide({ decision: "approve" }) });
  /** @type {(label: string, confirm?: string) => Choice} */
  const reject = (label, confirm) => ({
    label,
    confirm,
    done: "Rejected",
    edit: () => editor("Reason", { type: "string" }, undefined, false),
    send: (reason) => decide({ decision: "reject", reason }),
  });
  /** @type {(label: string, what: string, confirm?: string, isRequired?: boolean) => Choice} */
  const answer = (label, what, confirm, isRequired) => ({
    label,
    confirm,
    done: "Answered",
    edit: () =>
      editor(what, gate.schema ?? (gate.kind === "question" ? { type: "string" } : {}), undefined, isRequired),
    send: (value = null) => decide({ decision: "answer", value }),
  });
  /** @type {Choice} */
  const edit = {
    label: "Edit",
    confirm: "Approve as edited",
    done: "Approved",
    edit: () => editor("Arguments", gate.schema, gate.arguments),
    send: (args) => decide({ decision: "approve", args: same(args, gate.arguments) ? undefined : args }),
  };
  /** @type {Choice} */
  const signal = {
    label: "Send the event",
    done: "Sent",
    edit: () => editor("Value", gate.schema, undefined, false),
    send: (value = null) => post(runPath(gate.run, "signals", gate.event ?? ""), value, { by: session.name }),
  };
  const reply = answer("Answer", "Answer");
  return {
    approval: [approve("Approve"), ...(gate.arguments === null ? [] : [edit]), reject("Reject")],
    question: gate.schema ? [reply, reject("Reject")] : [approve("Approve"), reply, reject("Reject")],
    in_doubt: [
      answer("It happened", "Its result", "Record that it happened", false),
      reject("It did not happen", "Record that it did not"),
      approve("Send it again"),
    ],
    tool: [answer("Give the result", "Result"), reject("Fail the call")],
    budget: [approve("Grant as much again"), reject("Fail the run")],
    event: [signal],
    undo: [
      approve("Undo it"),
      { label: "I have undone it", done: "Recorded", send: () => decide({ decision: "answer", value: true }) },
      reject("Leave the call", "Leave it as it is"),
    ],
  }[gate.kind];
}

/** @param {Gate} gate @param {() => void} onDone It was decided here, or dismissed. */
export function gateCard(gate, onDone) {
  const [[name, help], all] = [KINDS[gate.kind], choices(gate)];
  const { problem, attempt } = attempts();
  const [controls, deadline, closed] = [h("fieldset"), h("span", "deadline"), h("div", "notice waiting")];
  const origin = `${gate.flow} · ${gate.run}`;
  const where = h("span", {}, session.link ? origin : [runLink(gate.run, origin), ` · ${gate.path}${gate.step}`]);
  const hasVoted = gate.votes.some((vote) => vote.by === session.name);
  controls.hidden = hasVoted || !(gate.kind === "event" ? mayOperate() : mayDecide());
  const element = h(
    "article",
    { class: "card gate stack", tabindex: "-1", "aria-label": `${name} in ${gate.run}` },
    h("div", "meta", h("span", `badge ${gate.kind === "in_doubt" ? "failed" : "waiting"}`, name), where, deadline),
    h("h2", "prose", gate.prompt.split(/`([^`\n]+)`/).flatMap(wording)),
    help && h("p", "muted", help),
    gate.arguments !== null && captioned(`Arguments of ${gate.tool}`, exact(gate.arguments)),
    gate.found !== null && captioned("What was found", exact(gate.found)),
    hides(JSON.stringify(gate.arguments)) && h("p", "muted", "The marked escapes stand for invisible characters."),
    gate.approvers && h("div", "notice", h("p", {}, `Needs ${describe(gate.approvers)}.`), gate.votes.map(voteLine)),
    controls,
    problem,
    closed,
  );

  /** @type {(choice: Choice, value?: unknown) => Promise<void>} */
  async function send(choice, value) {
    await choice.send(value);
    toast(`${choice.done}: ${gate.step} in ${gate.run}`);
    onDone();
  }

  // Forms are kept, so that a look at another choice loses nothing.
  /** @type {Map<Choice, HTMLElement>} */
  const forms = new Map();
  // Where a value is what is wanted, its form is open from the start.
  const standing = all[0].edit && gate.kind !== "in_doubt" ? all[0] : undefined;

  /** @type {(choice: Choice) => HTMLElement} */
  function offer(choice) {
    const take = () => (choice.edit ? show(choice, true) : attempt(() => send(choice)));
    // Nothing nudges a person who must first find out what happened.
    return button(choice.label, take, choice === all[0] && gate.kind !== "in_doubt" ? "primary" : "");
  }

  /** @type {(choice: Choice | undefined, takeFocus: boolean) => void} */
  function show(choice, takeFocus) {
    if (choice?.edit && !forms.has(choice)) {
      const { element, read } = choice.edit();
      const others = choice === standing ? all.slice(1).map(offer) : button("Back", () => show(standing, true));
      const buttons = h("div", "buttons", submit(choice.confirm ?? choice.label), others);
      forms.set(
        choice,
        form(() => send(choice, read()), element, buttons),
      );
    }
    fill(controls, choice ? forms.get(choice) : h("div", "buttons", all.map(offer)));
    // Not on a button, where a second Enter would approve.
    const field = /** @type {HTMLElement | null} */ (controls.querySelector("input, textarea, select"));
    if (takeFocus) (field ?? element).focus();
  }
  show(standing, false);

  let isTouched = false;
  controls.addEventListener("input", () => (isTouched = true));
  return {
    element,
    /** @param {Gate} latest Says what has changed, if this card is out of date. */
    change(latest) {
      if (latest.digest !== gate.digest) return "The arguments have been edited. Read them again.";
      return latest.votes.length === gate.votes.length ? undefined : "";
    },
    tick() {
      deadline.textContent = gate.deadline && `Due ${date(gate.deadline)} (${timeLeft(gate.deadline)})`;
    },
    /** It is no longer open. Returns whether the card stays, as it does if somebody has typed in it. */
    close() {
      if (isTouched && !controls.disabled) {
        controls.disabled = true;
        fill(closed, "This was decided elsewhere, or is no longer needed. ", button("Dismiss", onDone, "quiet"));
      }
      return isTouched;
    },
  };
}

/** @param {NonNullable<Gate["approvers"]>} approvers */
function describe(approvers) {
  if (approvers === "user") return "the person whom the run is for";
  const people = approvers.count === 1 ? "one named person" : `${approvers.count} named people`;
  return approvers.group ? `${people} from ${approvers.group}` : people;
}

/** @param {Vote} vote */
function voteLine({ by, decision, args, verified, at }) {
  const did = decision === "answer" ? "answered" : args ? "edited and approved" : "approved";
  return h("p", {}, `${by}${verified ? "" : " (not signed in)"} ${did} on ${date(at)}.`);
}

/** @type {(piece: string, at: number) => (string | HTMLElement)[]} */
const wording = (piece, at) => (at % 2 ? [h("code", {}, revealed(piece))] : revealed(piece));
