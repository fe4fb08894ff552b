// The open gates of all runs, the most urgent first.

import { get } from "./api.js";
import { bulkBar } from "./bulk.js";
import { KINDS } from "./choices.js";
import { find, h, redraw } from "./dom.js";
import { anyOf, filters } from "./filters.js";
import { count } from "./format.js";
import { gateList } from "./gates.js";
import { poll } from "./live.js";
import { button, empty } from "./parts.js";

/** @import { Catalog, Inbox } from "./api.js" */

const PAGE = 25;
/** The most that the server lists, and the most that it counts. */
const [MAX_SHOWN, MAX_COUNTED] = [500, 1000];

/** @type {import("./app.js").Page} */
export async function inboxPage({ query, signal }) {
  /** @type {Catalog} */
  const { flows } = await get("flows");
  const wanted = Object.fromEntries(["search", "flow", "kind", "mine"].map((name) => [name, query.get(name)]));
  const isFiltered = Object.values(wanted).some(Boolean);
  const { form, text, choice, flag } = filters("/", query);
  const kinds = Object.entries(KINDS).map(([kind, [name]]) => /** @type {[string, string]} */ ([kind, name]));
  const search = form(
    text("search", "Search", "search", "Words, an id or a name"),
    choice("flow", "Flow", anyOf(flows.map(({ name }) => name))),
    choice("kind", "Kind", [["", "Any"], ...kinds]),
    flag("mine", "Only mine"),
  );

  let [limit, refreshNow] = [PAGE, () => {}];
  const list = gateList(signal, () => refreshNow());
  list.addTypedIn();
  const bar = bulkBar(list.cards);
  list.element.addEventListener("change", bar.draw);
  const [total, nothing] = [h("p", { class: "muted", role: "status" }), h("div")];
  const more = button("Show more", () => {
    limit = Math.min(limit + PAGE, MAX_SHOWN);
    refreshNow();
  });
  refreshNow = await poll(signal, async () => {
    /** @type {Inbox} */
    const { gates, count: found } = await get("inbox", { ...wanted, limit });
    await list.show(gates);
    bar.draw();
    if (found > 0 || !isFiltered) markInbox(found > 0);
    redraw(total, found, () => found > 0 && `${count(found, "request")}${found === MAX_COUNTED ? " or more" : ""}`);
    more.hidden = gates.length === found || limit === MAX_SHOWN;
    const none = isFiltered
      ? empty("Nothing fits these filters", h("a", { href: "#/" }, "Show all that waits"))
      : empty("Nothing waits for you", "What needs a person appears here.");
    redraw(nothing, found, () => found === 0 && none);
  });
  return h(
    "div",
    "narrow stack",
    h("div", "heading", h("h1", {}, "Inbox"), total),
    search,
    bar.element,
    list.element,
    nothing,
    more,
  );
}

/** @param {boolean} hasGates */
export function markInbox(hasGates) {
  find("#inbox").title = hasGates ? "Something waits for you" : "";
  find("#inbox").classList.toggle("pending", hasGates);
}
