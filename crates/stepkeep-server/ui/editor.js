// A form made from a JSON Schema, to any depth. The server has the last word on what is valid.

import { Refusal } from "./api.js";
import { fill, h } from "./dom.js";
import { editable, isObject, same } from "./json.js";
import { input, InvalidInput, jsonInput } from "./inputs.js";
import { attempts, button, labelled, revealed, select } from "./parts.js";
import { keysOf, labelOf, propertyOf, resolve } from "./schema.js";

/**
 * `read` is undefined if it is blank, and marks its own faults. `flag` marks one that the server has found.
 * @typedef {{element: HTMLElement, read: () => unknown, flag: (keys: string[], message: string) => void}} Field
 * @typedef {{label: string, schema: any, value: any, isRequired: boolean, root: any, depth: number}} Place
 * @typedef {ReturnType<typeof editor>} Editor
 */

/** A schema that requires itself would never end. */
const MAX_DEPTH = 12;
const NEEDED = "This is needed.";

/** @param {string} label @param {any} schema @param {unknown} [value] */
export function editor(label, schema, value, isRequired = true) {
  const place = { label, schema, value, isRequired, root: schema, depth: 0 };
  let [current, isJson] = [field(place), false];
  const { problem, attempt } = attempts();
  let isTouched = false;
  const holder = h("div", { input: () => (isTouched = true) }, current.element);
  const toggle = button("Edit as JSON", () => attempt(swap), "quiet source");
  toggle.hidden = current.element.localName === "label";
  function swap() {
    const held = peek();
    // A blank field loses nothing by the swap.
    for (const fault of holder.querySelectorAll(".fault")) if (fault.textContent === NEEDED) mark(fault, "");
    stopAtFaults();
    isJson = !isJson;
    current = isJson ? single({ ...place, value: held }, jsonInput(held)) : field({ ...place, value: held });
    toggle.textContent = isJson ? "Edit as a form" : "Edit as JSON";
    fill(holder, current.element);
  }

  function stopAtFaults() {
    const first = holder.querySelector(".fault:not(:empty)");
    /** @type {HTMLElement | null | undefined} */ (
      first?.parentElement?.querySelector("input, textarea, select, button")
    )?.focus();
    if (first) throw new Error("Please mend what is marked.");
  }

  function peek() {
    for (const fault of holder.querySelectorAll(".fault")) mark(fault, "");
    return current.read();
  }

  function read() {
    const held = peek();
    stopAtFaults();
    return held;
  }

  /** @param {(value: unknown) => Promise<unknown>} send */
  async function submit(send) {
    try {
      await send(read());
    } catch (error) {
      if (!(error instanceof Refusal)) throw error;
      for (const { pointer, detail } of error.errors) current.flag(keysOf(pointer), detail);
      stopAtFaults();
      throw error;
    }
  }
  const isChanged = () => isTouched && (!same(peek(), value) || holder.querySelector(".fault:not(:empty)") !== null);
  return { element: h("div", "editor", holder, toggle, problem), submit, isChanged };
}

/** @type {(fault: Element, message: string) => void} */
function mark(fault, message) {
  fault.textContent = message;
  if (fault.parentElement?.localName !== "label") return;
  fault.parentElement.querySelector("input, textarea, select")?.setAttribute("aria-invalid", String(message !== ""));
}

/** @type {(place: Place) => Field} */
function field(given) {
  const place = { ...given, schema: resolve(given.schema, given.root) };
  const { schema, value, isRequired, depth } = place;
  const isAbsent = value === undefined || value === null;
  const isGroup = isAbsent ? Object.keys(schema.properties ?? {}).length > 0 : isObject(value);
  const isList = isAbsent ? schema.type === "array" : Array.isArray(value);
  if (depth > MAX_DEPTH) return single(place, jsonInput(value));
  if (schema.alternatives && isAbsent) return either(place);
  if (schema.enum || !(isGroup || isList)) return single(place, input(schema, value));
  const make = () => (isGroup ? group(place) : list(place));
  return schema.nullable || (!isRequired && isAbsent && isGroup && depth > 0) ? optional(place, make) : make();
}

/** @param {Place} place What is sent for it when it is left blank. */
const nothing = ({ schema, value, isRequired }) =>
  value === null || (schema.nullable && (isRequired || value !== undefined)) ? null : undefined;

/** @type {(place: Place, input: import("./inputs.js").Input) => Field} */
function single(place, { control, read, hint }) {
  const { label, schema, value, isRequired } = place;
  const [initial, isNeeded] = [control.value, isRequired && !schema?.nullable];
  const hints = [
    schema?.description,
    hint,
    schema?.minimum !== undefined && `at least ${editable(schema.minimum)}`,
    schema?.maximum !== undefined && `at most ${editable(schema.maximum)}`,
    !isNeeded && "optional",
  ];
  const [element, fault] = [labelled(label, control, hints.filter(Boolean).join(" · ")), h("small", "fault")];
  element.append(fault);
  control.ariaRequired = String(isNeeded);
  return {
    element,
    read() {
      if (control.value === initial && value !== undefined) return value;
      if (control.value === "") return isNeeded ? mark(fault, NEEDED) : nothing(place);
      try {
        return read();
      } catch (error) {
        if (!(error instanceof InvalidInput)) throw error;
        mark(fault, error.message);
      }
    },
    flag: (keys, message) => mark(fault, keys.length ? `At ${keys.join(", ")}: ${message}` : message),
  };
}

/** @type {(place: Place, ...content: (HTMLElement | HTMLElement[])[]) => [HTMLElement, HTMLElement]} */
function framed({ label, schema, depth }, ...content) {
  const fault = h("small", "fault");
  const head = depth > 0 && [
    h("legend", {}, revealed(label)),
    schema.description && h("small", {}, schema.description),
  ];
  return [h("fieldset", depth > 0 ? "stack nested" : "stack", head, ...content, fault), fault];
}

/**
 * A key that the schema does not name gets a field too, so that an edit drops nothing.
 * @type {(place: Place) => Field}
 */
function group(place) {
  const { schema, value, root, depth } = place;
  const given = new Map(Object.entries(value ?? {}));
  const fields = new Map(
    [...given.keys(), ...Object.keys(schema.properties ?? {})].map((key) => {
      const [own, isRequired] = [propertyOf(schema, key), Boolean(schema.required?.includes(key))];
      const initial = value ? given.get(key) : own?.default;
      return [
        key,
        field({ label: labelOf(key, own), schema: own, value: initial, isRequired, root, depth: depth + 1 }),
      ];
    }),
  );
  const [element, fault] = framed(
    place,
    [...fields.values()].map(({ element }) => element),
  );
  return {
    element,
    read: () =>
      Object.fromEntries([...fields].map(([key, { read }]) => [key, read()]).filter(([, v]) => v !== undefined)),
    flag: ([key, ...rest], message) => (fields.has(key) ? fields.get(key)?.flag(rest, message) : mark(fault, message)),
  };
}

/** @type {(place: Place) => Field} */
function list(place) {
  const { label, schema, value, isRequired, root, depth } = place;
  /** @type {Field[]} */
  const items = [];
  const rows = h("div", "stack");
  let made = 0;
  /** @param {unknown} [initial] */
  function add(initial) {
    const [name, own] = [`${label} ${++made}`, schema.prefixItems?.[items.length] ?? schema.items];
    const item = field({ label: name, schema: own, value: initial, isRequired: true, root, depth: depth + 1 });
    const remove = button(
      "Remove",
      () => {
        items.splice(items.indexOf(item), 1);
        row.remove();
        more.focus();
        rows.dispatchEvent(new Event("input", { bubbles: true }));
      },
      "quiet",
    );
    remove.ariaLabel = `Remove ${name}`;
    const row = rows.appendChild(h("div", "item", item.element, remove));
    items.push(item);
    return /** @type {HTMLElement | null} */ (row.querySelector("input, textarea, select"));
  }
  for (const item of value ?? []) add(item);
  const more = button(`Add to ${label.toLowerCase()}`, () => add()?.focus(), "quiet");
  const [element, fault] = framed(place, rows, more);
  return {
    element,
    read: () => (items.length || isRequired || value || schema.nullable ? items.map(({ read }) => read()) : undefined),
    flag: ([at, ...rest], message) => (at in items ? items[Number(at)].flag(rest, message) : mark(fault, message)),
  };
}

/**
 * Its fields are made only when they are asked for, so a schema may hold itself.
 * @type {(place: Place, make: () => Field) => Field}
 */
function optional(place, make) {
  /** @type {Field | undefined} */
  let inner;
  const [box, holder, fault] = [h("input", { type: "checkbox", change: draw }), h("div"), h("small", "fault")];
  box.checked = place.value !== undefined && place.value !== null;
  function draw() {
    fill(holder, box.checked && (inner ??= make()).element);
  }
  draw();
  return {
    element: h(
      "div",
      "editor",
      h("label", "check", box, "Fill in ", revealed(place.label.toLowerCase())),
      holder,
      fault,
    ),
    read: () => (box.checked ? inner?.read() : nothing(place)),
    flag: (keys, message) => (box.checked ? inner?.flag(keys, message) : mark(fault, message)),
  };
}

/** @type {(place: Place) => Field} */
function either(place) {
  /** @type {any[]} */
  const kinds = place.schema.alternatives;
  const chosen = select(
    kinds.map((kind, at) => [String(at), kind.title ?? labelOf(kind.type ?? `Kind ${at + 1}`, {})]),
  );
  /** @type {Field[]} */
  const made = [];
  function current() {
    const schema = { ...kinds[chosen.selectedIndex], nullable: place.schema.nullable };
    return (made[chosen.selectedIndex] ??= field({ ...place, schema, depth: place.depth + 1 }));
  }
  const holder = h("div", {}, current().element);
  chosen.addEventListener("change", () => fill(holder, current().element));
  return {
    element: h("div", "editor", labelled(`Kind of ${place.label.toLowerCase()}`, chosen), holder),
    read: () => current().read(),
    flag: (keys, message) => current().flag(keys, message),
  };
}
