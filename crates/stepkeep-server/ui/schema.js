// Reading a JSON Schema, as far as forms and labels need it.

import { isObject } from "./json.js";

/**
 * With its reference followed, and with null taken out of its alternatives.
 * @type {(schema: any, root: any, depth?: number) => any}
 */
export function resolve(schema, root, depth = 0) {
  if (!isObject(schema) || depth > 20) return {};
  const { $ref, allOf = [], anyOf, oneOf, ...own } = schema;
  /** @param {any} part */
  const inner = (part) => resolve(part, root, depth + 1);
  const parts = [...($ref ? [target($ref, root)] : []), ...allOf].map(inner);
  const alternatives = (anyOf ?? oneOf ?? []).map(inner);
  if (Array.isArray(own.type)) {
    alternatives.push(...own.type.map((/** @type {string} */ type) => ({ ...own, type })));
    delete own.type;
  }
  const others = alternatives.filter((/** @type {any} */ each) => each.type !== "null");
  if (others.length < alternatives.length) own.nullable = true;
  if (others.length === 1) parts.push(others[0]);
  else if (others.length > 1 && others.every((/** @type {any} */ each) => "const" in each || each.enum)) {
    own.enum = others.flatMap((/** @type {any} */ each) => each.enum ?? [each.const]);
  } else if (others.length > 1 && !(own.properties && others.every((/** @type {any} */ each) => !each.properties))) {
    // Alternatives that only say which of its fields are needed are left to the server.
    const { properties, required } = own;
    own.alternatives = others.map((/** @type {any} */ each) =>
      properties ? merge({ properties, required }, each) : each,
    );
  }
  return [...parts, own].reduce(merge, {});
}

/** @type {(a: any, b: any) => any} */
function merge(a, b) {
  const properties = a.properties && b.properties && { properties: { ...a.properties, ...b.properties } };
  return { ...a, ...b, ...properties, required: [a.required, b.required].filter(Array.isArray).flat() };
}

/** @type {(reference: string, root: any) => any} */
const target = (reference, root) => keysOf(decodeURI(reference)).reduce((at, key) => at?.[key], root);

/** @param {string} pointer A JSON Pointer. */
export const keysOf = (pointer) =>
  pointer
    .split("/")
    .slice(1)
    .map((key) => key.replaceAll("~1", "/").replaceAll("~0", "~"));

/** @type {(schema: any, key: string) => any} */
export const propertyOf = (schema, key) =>
  Object.hasOwn(schema.properties ?? {}, key) ? schema.properties[key] : schema.additionalProperties;

/** @type {(key: string, schema: any) => string} `order_id` and `orderId` are both "Order id". */
export function labelOf(key, schema) {
  if (typeof schema?.title === "string") return schema.title;
  const words = key.replace(/(?<=\p{Ll})\p{Lu}(?!\p{Lu})/gu, (first) => ` ${first.toLowerCase()}`).replaceAll("_", " ");
  return words.trim() ? words[0].toUpperCase() + words.slice(1) : JSON.stringify(key);
}
