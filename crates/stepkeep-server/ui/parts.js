// Small pieces that many pages use.

import { fill, find, h } from "./dom.js";
import { pretty, reveal } from "./json.js";

/** @import { Child } from "./dom.js" */

/** Longer text is laid out only when asked for. */
const MAX_SHOWN = 20_000;

/** @param {string} text */
export const revealed = (text) =>
  reveal(text).map((piece, at) => (at % 2 ? h("mark", { title: "Invisible characters" }, piece) : piece));

/** @param {unknown} value Text is shown as it reads, and anything else as JSON. */
export function data(value) {
  const text = typeof value === "string" ? value : pretty(value);
  const block = typeof value === "string" ? h("p", { class: "prose", dir: "auto" }) : h("pre");
  const more = text.length > MAX_SHOWN && button("Show the rest", () => fill(block, revealed(text)), "quiet");
  fill(block, revealed(text.slice(0, MAX_SHOWN)), more);
  return block;
}

/** @type {(title: string, ...content: (Child | Child[])[]) => HTMLElement} */
export const captioned = (title, ...content) => h("div", "captioned", h("div", "caption", title), ...content);

/** @param {Record<string, Child>} all Those with no value are left out. */
export const figures = (all) =>
  h(
    "dl",
    "figures",
    Object.entries(all).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value))),
  );

/** @param {{labels: Record<string, string>}} run */
export const labelsOf = ({ labels }) =>
  Object.entries(labels).map(([name, value]) => h("span", "badge label", `${name}=${value}`));

/** @param {string} text */
export const provisional = (text) => h("div", "provisional", captioned("Provisional: still being written", data(text)));

/** @param {string} status */
export const badge = (status) => h("span", `badge ${status}`, status);

/** @param {string} id */
export const runAddress = (id) => `#/runs/${encodeURIComponent(id)}`;

/** @type {(id: string, text?: string) => HTMLElement} */
export const runLink = (id, text = id) => h("a", { href: runAddress(id) }, text);

/** @type {(title: string, hint: Child) => HTMLElement} */
export const empty = (title, hint) => h("div", "empty", h("strong", {}, title), h("p", {}, hint));

/** @type {(text: string, click: () => unknown, style?: string) => HTMLButtonElement} */
export const button = (text, click, style) => h("button", { type: "button", class: style, click }, text);

/** @param {string} text */
export const submit = (text) => h("button", "primary", text);

/** @type {(text: string, control: HTMLElement, hint?: string) => HTMLElement} */
export const labelled = (text, control, hint) =>
  h("label", {}, h("span", {}, revealed(text)), control, hint && h("small", {}, hint));

/** @type {(options: [value: string, text: string][], chosen?: string | null, id?: string) => HTMLSelectElement} */
export function select(options, chosen, id) {
  return h(
    "select",
    { id },
    options.map(([value, text]) => new Option(text, value, false, value === chosen)),
  );
}

/** @type {(names: string[]) => [string, string][]} */
export const named = (names) => names.map((name) => [name, name]);

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** A place for what goes wrong, and a way to do one thing at a time that reports there. */
export function attempts() {
  const problem = h("p", { class: "notice failed", role: "alert" });
  let isBusy = false;
  /** @param {() => unknown} work */
  async function attempt(work) {
    if (isBusy) return;
    const holder = problem.parentElement;
    isBusy = true;
    problem.textContent = "";
    holder?.setAttribute("aria-busy", "true");
    try {
      await work();
    } catch (error) {
      problem.textContent = reason(error);
    }
    holder?.removeAttribute("aria-busy");
    isBusy = false;
  }
  return { problem, attempt };
}

/** @type {(send: () => unknown, ...content: (Child | Child[])[]) => HTMLFormElement} */
export function form(send, ...content) {
  const { problem, attempt } = attempts();
  const element = h("form", {}, ...content, problem);
  element.addEventListener("submit", (event) => {
    event.preventDefault();
    attempt(send);
  });
  return element;
}

/** @type {(title: string, verb: string, send: () => Promise<unknown>, ...content: Child[]) => void} */
export function ask(title, verb, send, ...content) {
  const dialog = h("dialog", { "aria-label": title, close: () => dialog.remove() });
  const buttons = h(
    "div",
    "buttons",
    button("Back", () => dialog.close()),
    submit(verb),
  );
  dialog.append(form(() => send().then(() => dialog.close()), h("h2", {}, title), content, buttons));
  find("main").append(dialog);
  dialog.showModal();
}

/** @type {(path: string, query: URLSearchParams, next: string | null) => Child[]} */
export function pageLinks(path, query, next) {
  /** @type {(text: string, cursor: string) => HTMLElement} */
  const link = (text, cursor) => {
    const kept = new URLSearchParams(Object.entries({ ...Object.fromEntries(query), cursor }).filter(([, v]) => v));
    return h("a", { class: "button", href: `#${path}?${kept}` }, text);
  };
  return [query.has("cursor") && link("First page", ""), next && link("Next page", next)];
}
