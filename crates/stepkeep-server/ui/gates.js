// A list of gates, which can be refreshed while a person is using it. No card leaves it until it is dismissed.

import { find, h } from "./dom.js";
import { allDrafts, draft } from "./drafts.js";
import { GateCard, keyOf } from "./gate.js";

/** @import { Gate } from "./api.js" */

/** With more gates than this, each is one line until it is opened. */
const MAX_EXPANDED = 5;
/** How long a card that has moved takes no click, in milliseconds. */
const SETTLE_TIME = 700;

/** @param {AbortSignal} signal @param {() => void} onChange */
export function gateList(signal, onChange) {
  const element = h("div", { class: "gates stack", decided: onChange, dismissed: dismiss });
  /** @type {Map<string, GateCard>} */
  const cards = new Map();
  // An answer that was on its way during a decision still lists that gate.
  const dismissed = new Set();

  /** @param {Event} event */
  function dismiss({ target }) {
    for (const [key, card] of cards) {
      if (card.element !== target) continue;
      /** @type {HTMLElement} */ (card.element.nextElementSibling ?? find("main")).focus({ preventScroll: true });
      card.element.remove();
      cards.delete(key);
      dismissed.add(key);
    }
    holdMoved();
    onChange();
  }

  /** @type {WeakMap<Element, number>} */
  const places = new WeakMap();
  /** Whatever has moved a card, it must not take a click that was meant for another. */
  function holdMoved() {
    for (const { element } of cards.values()) {
      const [before, now] = [places.get(element), element.offsetTop];
      if (!element.isConnected) continue;
      places.set(element, now);
      if (before === undefined || before === now) continue;
      element.classList.add("settling");
      setTimeout(() => places.get(element) === now && element.classList.remove("settling"), SETTLE_TIME);
    }
  }
  const observer = new ResizeObserver(holdMoved);
  for (const watched of [find("main"), element]) observer.observe(watched);
  signal.addEventListener("abort", () => observer.disconnect());

  /** @param {Gate[]} gates New ones go last, so that no other moves. */
  async function show(gates) {
    const listed = new Map(gates.map((gate) => [keyOf(gate), gate]));
    const updates = [...cards].map(([key, card]) => {
      const gate = listed.get(key);
      return gate ? card.update(gate) : card.check();
    });
    const added = [...listed].filter(([key]) => !cards.has(key) && !dismissed.has(key));
    const made = added.map(async ([key, gate]) => {
      let isNew = false;
      const card = draft(key, () => {
        isNew = true;
        return new GateCard(gate);
      });
      cards.set(key, card);
      if (!isNew) await card.update(gate);
      else if (gates.length <= MAX_EXPANDED) await card.expand();
      return card.element;
    });
    element.append(...(await Promise.all(made)));
    await Promise.all(updates);
  }

  /** Adds the cards that someone has typed in. One may have been decided meanwhile, and is then listed no more. */
  function addTypedIn() {
    for (const card of allDrafts().filter((form) => form instanceof GateCard)) {
      cards.set(keyOf(card.gate), card);
      element.append(card.element);
    }
  }
  return { element, show, addTypedIn, cards };
}
