// The control for one plain value.

import { h } from "./dom.js";
import { editable, hides, isNumber, parse, same } from "./json.js";
import { select } from "./parts.js";

/**
 * @typedef {{control: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement, read: () => unknown,
 *   hint?: string}} Input
 */

/** What has been typed cannot be read. */
export class InvalidInput extends Error {}

/** @type {(schema: any, value: unknown) => Input} */
export function input(schema, given) {
  const value = given ?? undefined;
  const [isBlank, type] = [value === undefined, schema.type ?? (isNumber(value) ? "number" : typeof value)];
  const options = schema.enum ?? ("const" in schema ? [schema.const] : type === "boolean" && [true, false]);
  if (options && (isBlank || options.some((/** @type {unknown} */ option) => same(option, value)))) {
    return choice(options, options.length === 1 ? options[0] : value);
  }
  if (["number", "integer"].includes(type) && (isBlank || isNumber(value))) return number(value);
  // A text box would conceal a hidden character, where JSON shows its escape.
  if (type === "string" && (isBlank || (typeof value === "string" && !hides(value)))) return text(String(value ?? ""));
  return type === "undefined" ? anything() : jsonInput(value);
}

/** @type {(value: string) => Input} */
function text(value) {
  const control = h("textarea", { rows: 1 }, value);
  // A text box turns every line end into a line feed.
  return { control, read: () => (value.includes("\r\n") ? control.value.replaceAll("\n", "\r\n") : control.value) };
}

/** @type {() => Input} */
function anything() {
  const control = h("textarea", { rows: 1 });
  function read() {
    try {
      return json(control.value);
    } catch (error) {
      if (/^\s*[{[]\s*["{]/.test(control.value)) throw error;
      return control.value;
    }
  }
  return { control, read, hint: "In words, or as JSON" };
}

/** @type {(value: unknown) => Input} */
export function jsonInput(value) {
  const control = h(
    "textarea",
    { class: "json", rows: 2, spellcheck: "false", autocapitalize: "off" },
    editable(value),
  );
  return { control, read: () => json(control.value), hint: "JSON" };
}

/** @param {string} written */
function json(written) {
  try {
    return parse(written);
  } catch (cause) {
    throw new InvalidInput(`This cannot be read as JSON: ${cause instanceof Error ? cause.message : cause}`, { cause });
  }
}

/** @type {(options: unknown[], value: unknown) => Input} */
function choice(options, value) {
  const texts = options.map((option) => {
    if (typeof option === "boolean") return option ? "Yes" : "No";
    if (option === null) return "None";
    return typeof option === "string" && option && !hides(option) ? option : editable(option);
  });
  const control = select([["", ""]]);
  control.append(...texts.map((text, at) => new Option(text, String(at), false, same(options[at], value))));
  return { control, read: () => options[Number(control.value)] };
}

/**
 * It is a text box, because a number box rounds.
 * @type {(value: unknown) => Input}
 */
function number(value) {
  const control = h("input", { value: editable(value), autocomplete: "off" });
  function read() {
    if (/^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(control.value)) return parse(control.value);
    throw new InvalidInput("Give a number, such as 12.5");
  }
  return { control, read };
}
