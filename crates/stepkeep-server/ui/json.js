// JSON that keeps every digit, and hides no character.

/** What draws as nothing or as an ordinary space, or reorders its neighbours. */
const UNSEEN = String.raw`[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}\u2800]`;
/** Scripts whose spelling needs joiners. */
const JOINING = String.raw`[\p{scx=Arab}\p{scx=Deva}\p{scx=Beng}\p{scx=Knda}\p{scx=Mlym}\p{scx=Sinh}\p{scx=Telu}]`;
/** Where those are part of ordinary text. */
const ORDINARY = String.raw`\p{RGI_Emoji}|\p{Emoji}\uFE0F|\r\n|[ \n\t]|(?<=${JOINING})[\u200C\u200D]`;
const HIDDEN = new RegExp(`${ORDINARY}|(${UNSEEN})`, "gv");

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
export const hides = (text) => reveal(text).length > 1;

/**
 * Cuts text into pieces, of which every second one is hidden characters, written as escapes.
 * @param {string} text
 */
export function reveal(text) {
  /** @param {string} unit */
  const escape = (unit) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const pieces = [];
  let end = 0;
  for (const { 1: hidden, index } of text.matchAll(HIDDEN)) {
    if (!hidden) continue;
    const escaped = hidden.replace(/./gs, escape);
    if (index === end && pieces.length > 0) pieces[pieces.length - 1] += escaped;
    else pieces.push(text.slice(end, index), escaped);
    end = index + hidden.length;
  }
  return [...pieces, text.slice(end)];
}

/** @param {unknown} value */
export const pretty = (value) => JSON.stringify(value, null, 2) ?? "";

/** @param {unknown} value */
export const editable = (value) => reveal(pretty(value)).join("");
