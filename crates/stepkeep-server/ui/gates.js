// A list of open gates, which can be refreshed under a person's hands.

import { find, h } from "./dom.js";
import { gateCard } from "./gate.js";

/** @import { Gate } from "./api.js" */

/** @param {() => void} onDecided */
export function gateList(onDecided) {
  const element = h("div", "gates stack");
  /** @type {Map<string, ReturnType<typeof gateCard>>} */
  const cards = new Map();
  /** @type {Map<string, string>} An answer that was on its way during a decision still lists the gate as it was. */
  const done = new Map();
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
    for (const key of done.keys()) if (!open.has(key)) done.delete(key);
    for (const [key, gate] of open) {
      const [old, version] = [cards.get(key), `${gate.digest} ${gate.votes.length}`];
      const change = old?.change(gate);
      if ((old && change === undefined) || done.get(key) === version) continue;
      const card = gateCard(gate, () => {
        done.set(key, version);
        remove(key);
        onDecided();
      });
      cards.set(key, card);
      if (change) card.element.prepend(h("p", { class: "notice waiting", role: "alert" }, change));
      if (old) old.element.replaceWith(card.element);
      else element.append(card.element);
    }
    for (const card of cards.values()) card.tick();
  }
  return { element, show };
}
