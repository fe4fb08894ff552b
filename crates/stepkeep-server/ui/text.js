// Text from people and models: Markdown, diffs, and what is too long to show at once.

import { post } from "./api.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";
import { button, revealed } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @typedef {string | {tag: string, target: string | null, children: Node[]}} Node */

/** Text with none of this reads the same as Markdown. */
const MARKS = /[`*_#>[|~\\]|^\s*([-+@=]|\d+[.)])/m;
const TAGS = new Set("p h3 blockquote pre code ul ol li table thead tr th td em strong s hr".split(" "));
/** Text with more lines or more characters than these is folded. */
const [FOLD_LINES, FOLD_LENGTH] = [16, 1500];
/** What is longer is shown as it was written. */
const MAX_MARKDOWN = 100_000;

/** @type {Map<string, Promise<void>>} */
const asked = new Map();
/** @type {Map<string, Node[]>} */
const trees = new Map();

/** Once this is done, `rich` draws the text at once, and the page does not jump. @param {string | null} text */
export function prepare(text) {
  if (!text || text.length > MAX_MARKDOWN || !MARKS.test(text)) return;
  if (asked.size > 2000) [asked, trees].forEach((cache) => cache.clear());
  if (!asked.has(text)) {
    const reading = post("markdown", { texts: [text] }).then(
      (answer) => void trees.set(text, answer.trees[0]),
      // The source will do, and the next drawing asks again.
      () => void asked.delete(text),
    );
    asked.set(text, reading);
  }
  return asked.get(text);
}

/** @param {string} text Markdown. */
export function rich(text) {
  const [body, element] = [h("div", { class: "prose", dir: "auto" }), h("div", "rich")];
  let isSource = false;
  const toggle = button("", () => draw(!isSource), "quiet source");
  /** @param {boolean} asSource */
  function draw(asSource) {
    const tree = trees.get(text);
    isSource = asSource;
    fill(body, !tree ? revealed(text) : isSource ? h("pre", {}, revealed(text)) : tree.flatMap(build));
    toggle.textContent = isSource ? "Show it formatted" : "Show the source";
    // One line with only names in backticks, as the engine's own prompts are, hides nothing.
    toggle.hidden = !tree || (!text.includes("\n") && !MARKS.test(text.replaceAll(/`[\w.-]+`/g, "name")));
  }
  draw(false);
  if (!trees.has(text)) prepare(text)?.then(() => draw(false));
  fill(element, folded(text, body), toggle);
  return element;
}

/** @type {(node: Node) => Child[]} */
function build(node) {
  if (typeof node === "string") return revealed(node);
  const { tag, target, children } = node;
  if (tag === "diff") return [diff(children.join(""))];
  const inside = children.flatMap(build);
  // The address is always shown, since a link's words may say anything.
  const address = target && target !== children[0] && h("span", "muted", " (", revealed(target), ")");
  if (tag === "image") return [h("span", "muted", "[Image, not loaded] "), ...inside, address];
  if (tag === "link" && /^(https?:\/\/|mailto:)/i.test(target ?? "")) {
    return [h("a", { href: target, target: "_blank", rel: "noopener noreferrer" }, inside), address];
  }
  if (!TAGS.has(tag)) return [...inside, address];
  return [h(/** @type {"p"} */ (tag), { start: target }, tag === "thead" ? h("tr", {}, inside) : inside)];
}

/** @param {string} text In the unified format. */
export function diff(text) {
  const lines = text.split(/(?<=\n)/);
  const rows = lines.map((line, at) => {
    // A removed line may itself begin with two dashes.
    const isName =
      (line.startsWith("--- ") && lines[at + 1]?.startsWith("+++ ")) ||
      (line.startsWith("+++ ") && lines[at + 1]?.startsWith("@@"));
    if (isName || line.startsWith("@@")) return h("span", "muted", revealed(line));
    return h(line[0] === "+" ? "ins" : line[0] === "-" ? "del" : "span", {}, revealed(line));
  });
  return h("pre", "diff", rows);
}

/** @type {(old: string, latest: string) => Promise<HTMLElement>} */
export async function difference(old, latest) {
  const { diff: text } = await post("diff", { old, new: latest });
  return folded(text, diff(text));
}

/** @type {(text: string, element: HTMLElement) => HTMLElement} `element` shows `text`. */
export function folded(text, element) {
  const lines = text.split("\n").length;
  if (lines <= FOLD_LINES && text.length <= FOLD_LENGTH) return element;
  const all = `Show all ${lines > FOLD_LINES ? count(lines, "line") : count(text.length, "character")}`;
  const frame = h("div", "folded", element);
  const toggle = button(
    all,
    () => (toggle.textContent = frame.classList.toggle("folded") ? all : "Show less"),
    "quiet",
  );
  return h("div", {}, frame, toggle);
}
