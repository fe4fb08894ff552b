// Deciding several gates at once.

import { choices } from "./choices.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { ask, button, labelled } from "./parts.js";
import { question } from "./question.js";

/** @import { GateCard } from "./gate.js" */

/** @param {GateCard} card A call in doubt needs a look of its own, and so does anything that wants a value. */
const canJoin = ({ gate, isTheirs }) =>
  isTheirs && ["approval", "question", "budget"].includes(gate.kind) && gate.choices.includes("approve");

/** @param {Map<string, GateCard>} cards */
export function bulkBar(cards) {
  const offered = () => [...cards.values()].filter((card) => canJoin(card) && !card.box.disabled);
  const chosen = () => offered().filter((card) => card.box.checked);
  const all = h("input", { type: "checkbox" });
  all.addEventListener("change", () => {
    for (const card of offered()) card.box.checked = all.checked;
    draw();
  });
  const [approve, reject] = ["approve", "reject"].map((decision) => button("", () => confirm(decision, chosen())));
  const element = h("div", "bulk buttons", h("label", "check", all, "Select all shown"), approve, reject);

  function draw() {
    const [number, isNeeded] = [chosen().length, offered().length > 1];
    // Once it is there it stays, since its going would move every card.
    if (isNeeded) element.classList.add("offered");
    for (const card of cards.values()) card.box.hidden &&= !(isNeeded && canJoin(card));
    [approve.textContent, reject.textContent] = ["Approve", "Reject"].map((verb) => `${verb} ${number} selected`);
    approve.disabled = reject.disabled = number === 0;
    all.checked = number > 0 && number === offered().length;
  }
  return { element, draw };
}

/** @type {(decision: string, cards: GateCard[]) => Promise<void>} */
async function confirm(decision, cards) {
  // As they are now, so that what is decided is what the dialog shows.
  const gates = cards.map(({ gate }) => gate);
  const questions = await Promise.all(gates.map(question));
  const dropped = (/** @type {number} */ at) =>
    cards[at].hasEdit() && h("p", "notice waiting", "You have typed something in this one, and it will not be used.");
  const shown = questions.map((asked, at) =>
    h("li", "stack", h("small", {}, `${gates[at].flow} · ${gates[at].run}`), dropped(at), asked),
  );
  const why = h("textarea", { rows: 1 });
  async function send() {
    for (const [at, card] of cards.entries()) {
      const choice = choices(gates[at]).find(({ is }) => is === decision);
      if (choice) await card.send(choice, why.value || undefined);
    }
  }
  const title = `${decision === "approve" ? "Approve" : "Reject"} ${count(cards.length, "request")}`;
  ask(
    `${title}?`,
    title,
    send,
    h("ol", { class: "review", tabindex: "0" }, shown),
    decision === "reject" && labelled("Reason", why, "optional"),
  );
}
