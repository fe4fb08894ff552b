// Building the page. A string always becomes a text node, so no text can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} [attributes] A string is the class. A function is a listener.
 * @param {(Child | Child[])[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name, (event) => value(event));
    else if (value) element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, ...children);
  return element;
}

/** @type {(element: Element, ...children: (Child | Child[])[]) => void} */
export function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat()) if (child) element.append(child);
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Fills an element only if what it shows has changed, so that a refresh disturbs no focus or selection.
 * @type {(element: Element, shown: unknown, draw: () => Child | Child[]) => void}
 */
export function redraw(element, shown, draw) {
  const key = JSON.stringify(shown);
  if (drawn.get(element) === key) return;
  drawn.set(element, key);
  fill(element, draw());
}

/**
 * Makes these the children. Those that stay are not moved, as a move would take their focus.
 * @type {(parent: Element, children: Element[]) => void}
 */
export function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

/** @param {string} selector Of an element that index.html has. */
export const find = (selector) => /** @type {HTMLElement} */ (document.querySelector(selector));
