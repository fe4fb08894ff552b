// The list of runs.

import { get } from "./api.js";
import { arrange, h, redraw } from "./dom.js";
import { date } from "./format.js";
import { poll } from "./live.js";
import { badge, empty, labelled, named, pageLinks, runAddress, select } from "./parts.js";

/** @import { Catalog, Summary } from "./api.js" */

const STATUSES = ["queued", "running", "waiting", "completed", "failed", "cancelled"];

/** @type {import("./app.js").Page} */
export async function runsPage({ query, signal }) {
  /** @type {Catalog} */
  const { flows } = await get("flows");
  const [status, flow, cursor] = ["status", "flow", "cursor"].map((name) => query.get(name));
  const names = new Set([...flows.map(({ name }) => name), ...(flow ? [flow] : [])]);
  const statuses = select([["", "Any"], ...named(STATUSES)], status, "status");
  const served = select([["", "Any"], ...named([...names])], flow, "flow");
  const change = () =>
    (location.hash = `#/runs?${new URLSearchParams({ status: statuses.value, flow: served.value })}`);
  const filters = h("div", { class: "filters", change }, labelled("Status", statuses), labelled("Flow", served));

  const [list, nothing, pages] = [h("div", "card runs"), h("div"), h("div", "buttons")];
  /** @type {Map<string, HTMLElement>} */
  let rows = new Map();
  await poll(signal, async () => {
    /** @type {{runs: Summary[], next: string | null}} */
    const { runs, next } = await get("summaries", { status, flow, cursor });
    rows = new Map(runs.map((run) => [run.id, row(run, rows.get(run.id))]));
    arrange(list, [...rows.values()]);
    const hint = status || flow ? "None fits these filters." : h("a", { href: "#/start" }, "Start one");
    redraw(nothing, !runs.length, () => !runs.length && empty("No runs", hint));
    redraw(pages, next, () => pageLinks("/runs", query, next));
  });
  return h("div", "narrow stack", h("div", "heading", h("h1", {}, "Runs"), filters), list, nothing, pages);
}

/** @type {(run: Summary, link?: HTMLElement) => HTMLElement} */
function row(run, link = h("a", { href: runAddress(run.id) })) {
  redraw(link, run.status, () => [
    h("strong", {}, run.flow),
    h("span", "id", run.id),
    h("time", { datetime: run.created_at }, date(run.created_at)),
    badge(run.status),
  ]);
  return link;
}
