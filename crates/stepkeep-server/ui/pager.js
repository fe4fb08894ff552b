// Shows one page of a list that may be long and growing, so that a run's size does not become the page's.

import { arrange, h } from "./dom.js";
import { button } from "./parts.js";

const PAGE = 100;

/**
 * @template Item
 * @param {(item: Item) => {element: HTMLElement, draw: () => void}} view
 * @param {string} nothing What to say when there are no items.
 */
export function pager(view, nothing) {
  /** @type {Item[]} */
  let items = [];
  /** @type {Map<Item, ReturnType<typeof view>>} */
  let views = new Map();
  /** Where the page begins. With `Infinity` it keeps to the end. */
  let from = Infinity;
  const lastPage = () => Math.max(0, items.length - PAGE);
  const first = () => Math.min(from, lastPage());

  /** @type {(text: string, to: () => number) => HTMLButtonElement} */
  const move = (text, to) => button(text, () => show(items, to()), "quiet");
  const back = [move("First", () => 0), move("Earlier", () => Math.max(0, first() - PAGE))];
  const on = [move("Later", () => first() + PAGE), move("Latest", () => Infinity)];
  const [range, none] = [h("span", "muted"), h("p", "empty", nothing)];
  const controls = h("div", "pager", back, range, on);
  // What a person has begun to read stays where it is.
  const list = h("div", { click: () => items.length >= PAGE && (from = first()) });

  /** @param {Item[]} latest */
  function show(latest, begin = from) {
    [items, from] = [latest, begin];
    const page = items.slice(first(), first() + PAGE);
    views = new Map(page.map((item) => [item, views.get(item) ?? view(item)]));
    arrange(
      list,
      [...views.values()].map(({ element }) => element),
    );
    views.forEach(({ draw }) => draw());
    const [low, high, all] = [first() + 1, first() + page.length, items.length].map((n) => n.toLocaleString("en"));
    range.textContent = `${low}–${high} of ${all}`;
    back.forEach((each) => (each.ariaDisabled = String(first() === 0)));
    on.forEach((each) => (each.ariaDisabled = String(first() === lastPage())));
    [controls.hidden, none.hidden] = [items.length <= PAGE, items.length > 0];
  }

  /** @param {Item} item Turns to its page, and returns its element. */
  function find(item) {
    show(items, Math.max(0, items.indexOf(item) - 5));
    return views.get(item)?.element;
  }
  return { element: h("div", {}, controls, list, none), show, find };
}
