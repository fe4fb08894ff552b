// A list of open gates, which can be refreshed under a person's hands.

import { find, h } from "./dom.js";
import { gateCard } from "./gate.js";

/** @import { Gate } from "./api.js" */

/** @param {() => void} onDecided */
export function gateList(onDecided) {
  const element = h("div", "gates stack");
  /** @type {Map<string, ReturnType<typeof gateCard>>} */
  const cards = new Map();
  // An answer that was on its way during a decision still lists that gate.
  const done = new Set();
  let settling = 0;

  /** @param {string} key */
  function remove(key) {
    const card = cards.get(key)?.element;
    const next = /** @type {HTMLElement | null | undefined} */ (card?.nextElementSibling);
    if (card?.contains(document.activeElement)) (next ?? find("main")).focus({ preventScroll: true });
    card?.remove();
    cards.delete(key);
    // The next card moves up, and must not take a click that was meant for this one.
    element.classList.add("settling");
    clearTimeout(settling);
    settling = setTimeout(() => element.classList.remove("settling"), 600);
  }

  /** @param {Gate[]} gates New ones go last, for the same reason. */
  function show(gates) {
    const open = new Map(gates.map((gate) => [`${gate.run}/${gate.id}`, gate]));
    for (const [key, card] of cards) if (!open.has(key) && !card.close()) remove(key);
    for (const key of done) if (!open.has(key)) done.delete(key);
    for (const [key, gate] of open) {
      if (cards.has(key) || done.has(key)) continue;
      const card = gateCard(gate, () => {
        done.add(key);
        remove(key);
        onDecided();
      });
      cards.set(key, card);
      element.append(card.element);
    }
    for (const card of cards.values()) card.tick();
  }
  return { element, show };
}
