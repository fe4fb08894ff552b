// A form made from a JSON Schema. What no field fits is edited as JSON. The server has the last word on what is valid.

import { fill, h } from "./dom.js";
import { editable, hides, isNumber, isObject, parse, same } from "./json.js";
import { attempts, button, labelled, reason, select } from "./parts.js";

/** @typedef {{element: HTMLElement, read: () => unknown}} Editor `read` throws at a fault, and is undefined if blank. */
/** @typedef {{control: HTMLInputElement | HTMLTextAreaElement | HTMLSelectElement, read: () => unknown}} Input */

/** @type {(label: string, schema: any, value?: unknown, isRequired?: boolean) => Editor} */
export function editor(label, schema, value, isRequired = true) {
  /** @param {unknown} value */
  const fitsFields = (value) =>
    value === undefined ? Object.keys(schema?.properties ?? {}).length > 0 : isObject(value);
  if (!fitsFields(value)) return field(label, schema, value, isRequired);

  let [current, isJson] = [fields(schema, value), false];
  const { problem, attempt } = attempts();
  const holder = h("div", {}, current.element);
  const toggle = button("Edit as JSON", () => attempt(swap), "quiet");
  function swap() {
    const value = current.read();
    if (isJson && !fitsFields(value)) throw new Error("Only an object can be edited as a form.");
    isJson = !isJson;
    current = isJson ? field(label, {}, value, true) : fields(schema, value);
    toggle.textContent = isJson ? "Edit as a form" : "Edit as JSON";
    fill(holder, current.element);
  }
  return { element: h("div", "editor", holder, toggle, problem), read: () => current.read() };
}

/**
 * A key that the schema does not name gets a field too, so that an edit drops nothing.
 * @type {(schema: any, value: any) => Editor}
 */
function fields(schema, value) {
  const [given, known] = [new Map(Object.entries(value ?? {})), new Map(Object.entries(schema?.properties ?? {}))];
  const made = [...new Set([...given.keys(), ...known.keys()])].map((key) => {
    const [own, isRequired] = [known.get(key), Array.isArray(schema?.required) && schema.required.includes(key)];
    return { key, ...field(own?.title ?? key, own, value ? given.get(key) : own?.default, isRequired) };
  });
  return {
    element: h(
      "div",
      "stack",
      made.map(({ element }) => element),
    ),
    read: () => Object.fromEntries(made.map(({ key, read }) => [key, read()]).filter(([, v]) => v !== undefined)),
  };
}

/** @type {(label: string, schema: any, value: unknown, isRequired: boolean) => Editor} */
function field(label, schema, value, isRequired) {
  const { control, read } = input(schema, value);
  const initial = control.value;
  control.required = isRequired && value !== "";
  const hints = [
    schema?.description,
    control.classList.contains("json") && "JSON",
    schema?.minimum !== undefined && `at least ${editable(schema.minimum)}`,
    schema?.maximum !== undefined && `at most ${editable(schema.maximum)}`,
    !isRequired && "optional",
  ];
  return {
    element: labelled(String(label), control, hints.filter(Boolean).join(" · ")),
    read() {
      if (control.value === initial) return value;
      try {
        return control.value === "" ? undefined : read();
      } catch (error) {
        control.focus();
        throw new Error(`${label}: ${reason(error)}`, { cause: error });
      }
    },
  };
}

/** @type {(schema: any, value: unknown) => Input} */
function input(schema, value) {
  const [isBlank, type] = [value === undefined, schema ? schema.type : isNumber(value) ? "number" : typeof value];
  const options = schema?.enum ?? (type === "boolean" && [true, false]);
  if (options && (isBlank || options.some((/** @type {unknown} */ option) => same(option, value)))) {
    return choice(options, value);
  }
  if (["number", "integer"].includes(type) && (isBlank || isNumber(value))) return number(value);
  // A text box would conceal a hidden character, where JSON shows its escape.
  if (type === "string" && (isBlank || (typeof value === "string" && !hides(value)))) {
    const control = h("textarea", { rows: 1 }, String(value ?? ""));
    return { control, read: () => control.value };
  }
  const control = h(
    "textarea",
    { class: "json", rows: 2, spellcheck: "false", autocapitalize: "off" },
    editable(value),
  );
  return { control, read: () => parse(control.value) };
}

/** @type {(options: unknown[], value: unknown) => Input} */
function choice(options, value) {
  const texts = options.map((option) => {
    if (typeof option === "boolean") return option ? "Yes" : "No";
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
    if (!/^\s*-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?\s*$/i.test(control.value))
      throw new Error("give a number, such as 12.5");
    return parse(control.value);
  }
  return { control, read };
}
