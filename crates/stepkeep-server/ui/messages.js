// What was said to a model, and what it said back.

import { h, redraw } from "./dom.js";
import { captioned, data, provisional, revealed } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Row } from "./journal.js" */

/**
 * The journal has only what each call added to its conversation.
 * @type {(call: Row) => Child[]}
 */
export function exchange({ first, last }) {
  const { system, messages = [] } = first.request ?? {};
  const answer = last?.output ? [{ ...last.output, role: "assistant" }] : [];
  return [system && captioned("Instructions", data(system)), ...[...messages, ...answer].flatMap(message)];
}

/** @type {(message: {role: string, text?: string, calls?: any[], results?: any[]}) => Child[]} */
function message({ role, text, calls = [], results = [] }) {
  return [
    text && h("div", `bubble ${role}`, captioned(role === "user" ? "User" : "Model", data(text))),
    ...calls.map((call) => captioned(`Model calls ${call.name}`, h("pre", {}, revealed(call.arguments)))),
    ...results.map((result) => captioned(result.failed ? "Tool error" : "Tool result", data(result.text))),
  ];
}

/** @param {Row} call */
export function messagesRow(call) {
  const [said, live] = [h("div", "stack"), h("div")];
  function draw() {
    redraw(said, call.last?.seq ?? 0, () => exchange(call));
    redraw(live, call.text ?? "", () => call.text && provisional(call.text));
  }
  const heading = h("div", "meta", h("strong", {}, call.parent?.title), call.title);
  return { element: h("div", "exchange stack", heading, said, live), draw };
}
