// One gate's card, from when it is first seen until it is dismissed. It tells its list of both by events.

import { get, Refusal, runPath, wasRefused } from "./api.js";
import { choices, KINDS } from "./choices.js";
import { controls } from "./controls.js";
import { fill, h, redraw } from "./dom.js";
import { dropDraft } from "./drafts.js";
import { date, timeLeft } from "./format.js";
import { isSettled, outcomeLines, voteLine } from "./outcome.js";
import { button, reason, revealed, runLink } from "./parts.js";
import { question } from "./question.js";
import { mayDecide, mayOperate, session } from "./session.js";
import { inBrief } from "./values.js";

/** @import { Gate, Outcome } from "./api.js" */
/** @import { Choice } from "./choices.js" */

/** @param {Gate} gate */
export const keyOf = (gate) => `gate ${gate.run}/${gate.id}`;

export class GateCard {
  /** For deciding several at once. */
  box = h("input", { type: "checkbox", hidden: true });
  /** @type {Outcome | undefined} Once it has closed. */
  #outcome;
  /** @type {"" | "unsure" | "taken" | "refused"} What became of this person's decision. */
  #sent = "";
  /** @type {{decision: string, after: string} | undefined} One that got no answer, and the last vote before it. */
  #unanswered;
  /** When a closed card next asks for its outcome, and how long it then waits. */
  #next = { at: 0, pause: 200 };
  hasEdit = () => false;
  #isDrawn = false;
  #isOutdated = false;
  #isGone = false;
  #deadline = h("span", "deadline");
  #body = h("div", "stack");
  #votes = h("div", "notice");
  #notice = h("div", { class: "notice waiting", role: "alert" });
  #outcomeView = h("div", { class: "outcome stack", role: "status" });
  #controls = h("fieldset");

  /** @param {Gate} gate It stays as the person has seen it, and each decision names that. */
  constructor(gate) {
    this.gate = gate;
    const [name] = KINDS[gate.kind];
    const origin = `${gate.flow} · ${gate.run}`;
    this.box.ariaLabel = `Select ${name} in ${gate.run}`;
    const meta = [
      h("span", `badge ${gate.kind === "in_doubt" ? "failed" : "waiting"}`, name),
      h("span", {}, session.link ? origin : [runLink(gate.run, origin), ` · ${gate.path}${gate.step}`]),
      h("span", {}, `Opened ${date(gate.opened_at)}`),
    ];
    const attributes = { class: "card gate stack", tabindex: "-1", "aria-label": `${name} in ${gate.run}` };
    this.element = h(
      "article",
      attributes,
      h("div", "meta", this.box, meta, this.#deadline),
      this.#body,
      this.#votes,
      this.#controls,
      this.#notice,
      this.#outcomeView,
    );
    const open = () => this.expand().then(() => this.element.focus());
    fill(this.#body, h("button", { class: "brief", "aria-expanded": "false", click: open }, brief(gate)));
    this.#show();
  }

  get isClosed() {
    return this.#outcome !== undefined || this.#isGone;
  }

  /** Whether it is open, and this person can decide it. */
  get isTheirs() {
    const { kind, votes, not_yours } = this.gate;
    const may = kind === "event" ? mayOperate() : mayDecide() && !not_yours;
    return may && !this.isClosed && !votes.some(({ by }) => by === session.name);
  }

  async expand(gate = this.gate) {
    const asked = await question(gate);
    [this.gate, this.#isDrawn] = [gate, true];
    fill(this.#body, asked);
    const made = controls(choices(gate), gate.kind === "in_doubt", (choice, value) => this.send(choice, value));
    this.#controls.replaceWith(made.element);
    [this.#controls, this.hasEdit] = [made.element, made.hasEdit];
    this.#show();
  }

  /** @param {Choice} choice @param {unknown} [value] */
  async send(choice, value) {
    this.#holdHeight();
    fill(this.#notice);
    try {
      await choice.send(value);
      [this.#sent, this.#unanswered] = ["taken", undefined];
    } catch (error) {
      if (error instanceof Refusal && error.errors.length > 0) throw error;
      this.#sent = wasRefused(error) ? "refused" : "unsure";
      const decision = { edit: "approve", signal: "answer" }[choice.is] ?? choice.is;
      if (!wasRefused(error)) this.#unanswered = { decision, after: this.gate.votes.at(-1)?.at ?? "" };
      const unsure = "No answer came, so your decision may or may not have arrived. This card will say which.";
      fill(this.#notice, wasRefused(error) ? `Your decision was not taken: ${reason(error)}` : unsure);
    }
    // The list asks again if this fails.
    await this.check().catch(() => {});
    this.element.dispatchEvent(new Event("decided", { bubbles: true }));
  }

  /** @param {Gate} latest Its list has it as open. */
  async update(latest) {
    if (this.isClosed || this.#unanswered) return this.check();
    await this.#take(latest);
  }

  /** @param {Gate} latest As the server now has it. */
  async #take(latest) {
    if (latest.digest === this.gate.digest) this.gate = latest;
    else if (latest.votes.some(({ by }) => by === session.name)) await this.expand(latest);
    else return this.#outdate(latest);
    this.#endOutdated();
    this.#show();
  }

  /** Finds out what has become of it. */
  async check() {
    if (this.#isGone || (this.#outcome && (isSettled(this.#outcome) || Date.now() < this.#next.at))) return;
    if (this.#outcome)
      this.#next = { at: Date.now() + this.#next.pause, pause: Math.min(2 * this.#next.pause, 60_000) };
    const path = runPath(this.gate.run, "gates", this.gate.id);
    /** @type {Outcome | undefined} */
    const outcome = await get(`${path}/outcome`).catch((error) => {
      if (error.status !== 404) throw error;
    });
    if (outcome) this.#lookForUnanswered(outcome);
    if (outcome?.status !== "open") return this.#close(outcome);
    // It may close between the two requests, and the next look finds that.
    const latest = await get(path).catch((error) => {
      if (error.status !== 409) throw error;
    });
    if (latest) await this.#take(latest);
  }

  /** @param {Outcome} outcome */
  #lookForUnanswered({ decisions }) {
    const sent = this.#unanswered;
    if (!sent) return;
    if (
      decisions.some(({ by, decision, at }) => by === session.name && decision === sent.decision && at > sent.after)
    ) {
      [this.#sent, this.#unanswered] = ["taken", undefined];
      fill(this.#notice, "Your decision did arrive.");
    } else if (this.#sent === "unsure") {
      this.#sent = "refused";
      fill(this.#notice, "Your decision has not arrived. You can make it again.");
    }
  }

  /** @param {Gate} latest The new arguments are shown only on request, so that a click meant for the old cannot approve them. */
  #outdate(latest) {
    if (!this.#isOutdated) this.#holdHeight();
    this.#isOutdated = this.#controls.disabled = this.box.disabled = true;
    this.box.checked = false;
    const read = async () => {
      await this.expand(latest);
      this.#endOutdated();
      this.element.focus();
    };
    const words = `${latest.votes[0]?.by ?? "Someone"} has edited the arguments, so those above are out of date. `;
    redraw(this.#notice, [latest.digest, this.#sent], () => [words, button("Show the new ones", read, "quiet")]);
  }

  #endOutdated() {
    if (!this.#isOutdated || this.isClosed) return;
    this.#isOutdated = this.#controls.disabled = this.box.disabled = false;
    redraw(this.#notice, null, () => []);
  }

  /** @param {Outcome | undefined} outcome With none, its run has been removed. */
  #close(outcome) {
    if (!this.isClosed) {
      this.#holdHeight();
      if (this.#controls.contains(document.activeElement)) this.element.focus({ preventScroll: true });
      this.#controls.disabled = this.box.disabled = true;
      this.box.checked = false;
      this.element.classList.add("closed");
      if (this.#sent === "refused") fill(this.#notice, "Your decision was not taken.");
      if (this.#sent === "") fill(this.#notice);
      dropDraft(keyOf(this.gate));
    }
    [this.#outcome, this.#isGone] = [outcome, !outcome];
    const dismiss = () => this.element.dispatchEvent(new Event("dismissed", { bubbles: true }));
    redraw(this.#outcomeView, outcome ?? null, () => [
      ...(outcome ? outcomeLines(this.gate, outcome) : [h("p", {}, "Its run has been removed.")]),
      !session.link && button("Dismiss", dismiss, "quiet"),
    ]);
    this.#show();
  }

  /** A card that shrank would pull the next one up, to where the pointer is. */
  #holdHeight() {
    this.element.style.minHeight = `${this.element.offsetHeight}px`;
  }

  #show() {
    const { gate, isClosed } = this;
    this.#deadline.textContent = gate.deadline && !isClosed ? timeLeft(gate.deadline) : "";
    this.#deadline.title = gate.deadline ? `Due ${date(gate.deadline)}` : "";
    // What they had typed stays to be read, unless it is what was decided.
    const typed = [...this.#controls.querySelectorAll("textarea, input")].some((each) => "value" in each && each.value);
    this.#controls.hidden = !this.isTheirs && !(isClosed && typed && this.#sent !== "taken");
    const isShown = gate.approvers && !isClosed && (this.#isDrawn || gate.votes.length > 0);
    redraw(this.#votes, [isShown, gate.votes], () => isShown && approvalLines(gate));
  }
}

/** @param {Gate} gate In one line. */
function brief({ prompt, arguments: given }) {
  const first = prompt.split("\n", 1)[0].slice(0, 200);
  const asked = h("strong", {}, revealed(first.replace(/^Run `(.*)`\?$/, "Run $1?")));
  return [asked, " ", ...revealed(given ? inBrief(given) : "")];
}

/** @param {Gate} gate */
function approvalLines(gate) {
  const { approvers, votes, not_yours } = gate;
  const rule = approvers === "user" ? null : approvers;
  const people = rule?.count === 1 ? "one named person" : `${rule?.count} named people`;
  const needs = !rule ? "the person whom the run is for" : rule.group ? `${people} from ${rule.group}` : people;
  return [
    h("p", {}, `Needs ${needs}.`),
    ...votes.map((vote) => voteLine(gate, vote)),
    not_yours && h("p", {}, `You cannot decide it: ${not_yours}.`),
  ];
}
