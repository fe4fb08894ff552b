// The open gates of all runs.

import { get } from "./api.js";
import { find, h, redraw } from "./dom.js";
import { count } from "./format.js";
import { gateList } from "./gates.js";
import { poll } from "./live.js";
import { empty, pageLinks } from "./parts.js";

/** @type {import("./app.js").Page} */
export async function inboxPage({ query, signal }) {
  const list = gateList(() => nudge());
  const [total, nothing, pages] = [h("p", "muted"), h("div"), h("div", "buttons")];
  const nudge = await poll(signal, async () => {
    const { gates, next } = await get("gates", { cursor: query.get("cursor") });
    const isPaged = next || query.has("cursor");
    list.show(gates);
    markInbox(gates.length > 0);
    total.textContent = gates.length ? `${count(gates.length, "open gate")}${isPaged ? " on this page" : ""}` : "";
    redraw(
      nothing,
      !gates.length,
      () => !gates.length && empty("Nothing waits for you", "What needs a person appears here."),
    );
    redraw(pages, next, () => pageLinks("/", query, next));
  });
  return h("div", "narrow stack", h("div", "heading", h("h1", {}, "Inbox"), total), list.element, nothing, pages);
}

/** @param {boolean} hasGates */
export function markInbox(hasGates) {
  find("#inbox").title = hasGates ? "Something waits for you" : "";
  find("#inbox").classList.toggle("pending", hasGates);
}
