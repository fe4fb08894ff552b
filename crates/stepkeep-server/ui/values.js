// A value for someone who does not know JSON: labelled fields, with the exact form a click away.

import { describe, isAttachment } from "./attachments.js";
import { fill, h } from "./dom.js";
import { isObject, pretty } from "./json.js";
import { button, data, revealed } from "./parts.js";
import { labelOf, propertyOf, resolve } from "./schema.js";
import { diff, folded } from "./text.js";

/** A larger value would make too many elements. */
const MAX_LENGTH = 100_000;

/** @type {(value: unknown, schema?: any) => HTMLElement} */
export function readable(value, schema) {
  const text = pretty(value);
  if (text.length > MAX_LENGTH) return folded(text, data(value));
  if (!isObject(value) && !Array.isArray(value)) return h("div", "value", plain(value));
  const fields = folded(text.split("\n").length > 40 ? text : "", h("div", {}, show(value, schema, schema)));
  const body = h("div", {}, fields);
  function swap() {
    const isJson = body.firstChild === fields;
    fill(body, isJson ? data(value) : fields);
    toggle.textContent = isJson ? "Show as fields" : "Show as JSON";
  }
  const toggle = button("Show as JSON", swap, "quiet source");
  return h("div", "value", body, toggle);
}

/** @type {(value: any, written: any, root: any) => HTMLElement} */
function show(value, written, root) {
  if (isAttachment(value)) return h("p", {}, revealed(describe(value)));
  const schema = resolve(written, root);
  if (Array.isArray(value) && value.length > 0) {
    return h(
      "ol",
      {},
      value.map((item) => h("li", {}, show(item, schema.items, root))),
    );
  }
  if (!isObject(value) || Object.keys(value).length === 0) return plain(value);
  const rows = Object.entries(value).map(([key, field]) => {
    const own = propertyOf(schema, key);
    const name = h("dt", { title: own?.description ?? key }, revealed(labelOf(key, own)));
    return h("div", {}, name, h("dd", {}, show(field, own, root)));
  });
  return h("dl", "fields", rows);
}

/** @param {unknown} value */
function plain(value) {
  if (typeof value === "string" && value !== "") {
    return folded(
      value,
      /^@@ -\d/m.test(value) ? diff(value) : h("p", { class: "prose", dir: "auto" }, revealed(value)),
    );
  }
  if (typeof value === "boolean") return h("p", {}, value ? "Yes" : "No");
  const written = JSON.stringify(value);
  return ['""', "null", "[]", "{}"].includes(written)
    ? h("i", "muted", value === null ? "none" : "empty")
    : h("p", {}, written);
}

/** @param {any} value An agent's input is its message. Attachments are shown apart. */
export function asRequest(value) {
  if (!isObject(value)) return value;
  const { attachments, ...others } = value;
  const fields = Array.isArray(attachments) && attachments.every(isAttachment) ? others : value;
  return Object.keys(fields).join() === "message" ? fields.message : fields;
}

/** @param {unknown} value */
export const isBlank = (value) => ["null", "{}", '""'].includes(JSON.stringify(value));

/** @param {unknown} value For a row in a list. */
export function inBrief(value) {
  /** @param {unknown} field */
  const text = (field) => (typeof field === "string" ? field : JSON.stringify(field));
  const fields = isObject(value) ? Object.entries(/** @type {object} */ (value)) : undefined;
  const line = fields?.map(([key, field]) => `${labelOf(key, {})}: ${text(field)}`).join(" · ") ?? text(value);
  return line.slice(0, 200);
}
