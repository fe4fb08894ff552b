// JSON that keeps every digit, and hides no character.

/** What draws as nothing or as an ordinary space, or reorders its neighbours. An emoji's own selector is harmless. */
const HIDDEN =
  /((?:(?![ \n\t]|(?<=\p{Extended_Pictographic})\uFE0F)[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800])+)/u;

/** @type {any} The type checker does not know of raw JSON. */
const json = JSON;

export const isExact = "rawJSON" in JSON;

/**
 * A number that would not be written back as it came stays raw text, which `JSON.stringify` copies.
 * @type {(text: string) => any}
 */
export const parse = (text) => json.parse(text, keepDigits);

/** @type {(key: string, value: unknown, context: {source: string}) => unknown} */
const keepDigits = (_, value, { source }) =>
  typeof value === "number" && String(value) !== source ? json.rawJSON(source) : value;

/** @param {unknown} value */
export const isNumber = (value) => typeof value === "number" || json.isRawJSON(value);

/** @param {unknown} value */
export const isObject = (value) => value instanceof Object && !Array.isArray(value);

/** @type {(a: unknown, b: unknown) => boolean} */
export const same = (a, b) => JSON.stringify(a) === JSON.stringify(b);

/** @param {string} text */
export const hides = (text) => HIDDEN.test(text);

/**
 * Cuts text into pieces, of which every second one is hidden characters, written as escapes.
 * @param {string} text
 */
export function reveal(text) {
  /** @param {string} unit */
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return text.split(HIDDEN).map((piece, at) => (at % 2 ? piece.replace(/./gs, escape) : piece));
}

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/** @param {unknown} value */
export const editable = (value) => reveal(pretty(value)).join("");
