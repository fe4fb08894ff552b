// Filters that live in the address, so that a link or the back button brings them back.

import { h } from "./dom.js";
import { labelled, named, select } from "./parts.js";

/** @param {string} path @param {URLSearchParams} query */
export function filters(path, query) {
  /** @type {(HTMLInputElement | HTMLSelectElement)[]} */
  const controls = [];
  /** @param {Event} event */
  function go(event) {
    event.preventDefault();
    const values = controls.map((each) => [
      each.id,
      each.matches("[type=checkbox]:not(:checked)") ? "" : each.value.trim(),
    ]);
    location.hash = `#${path}?${new URLSearchParams(values.filter(([, value]) => value))}`;
  }
  return {
    /** @type {(...fields: HTMLElement[]) => HTMLElement} */
    form: (...fields) => h("form", { class: "filters", role: "search", change: go, submit: go }, fields),

    /** @type {(id: string, label: string, type?: string, placeholder?: string) => HTMLElement} */
    text(id, label, type = "text", placeholder) {
      const control = h("input", { id, type, placeholder, value: query.get(id), autocapitalize: "off" });
      controls.push(control);
      const element = labelled(label, control);
      element.classList.toggle("wide", type === "search");
      return element;
    },

    /** @type {(id: string, label: string, options: [value: string, text: string][]) => HTMLElement} */
    choice(id, label, options) {
      const chosen = query.get(id) ?? "";
      const isKnown = options.some(([value]) => value === chosen);
      const control = select(isKnown ? options : [...options, [chosen, chosen]], chosen, id);
      controls.push(control);
      return labelled(label, control);
    },

    /** @type {(id: string, label: string) => HTMLElement} */
    flag(id, label) {
      const control = h("input", { id, type: "checkbox", value: "true", checked: query.has(id) });
      controls.push(control);
      return h("label", "check", control, label);
    },
  };
}

/** @type {(names: string[]) => [string, string][]} */
export const anyOf = (names) => [["", "Any"], ...named(names)];
