// Finding runs.

import { get, hasEnded } from "./api.js";
import { arrange, h, redraw } from "./dom.js";
import { anyOf, filters } from "./filters.js";
import { date, dollars, took } from "./format.js";
import { poll } from "./live.js";
import { badge, empty, labelsOf, pageLinks, revealed, runAddress } from "./parts.js";

/** @import { Catalog, Summary } from "./api.js" */

const STATUSES = ["queued", "running", "waiting", "completed", "failed", "cancelled"];

/** @type {import("./app.js").Page} */
export async function runsPage({ query, signal }) {
  /** @type {Catalog} */
  const { flows } = await get("flows");
  const { form, text, choice } = filters("/runs", query);
  const search = form(
    text("search", "Search", "search", "An id, or words of the input"),
    choice("status", "Status", anyOf(STATUSES)),
    choice("flow", "Flow", anyOf(flows.map(({ name }) => name))),
    text("user", "User"),
    text("label", "Label", "text", "name=value"),
    text("from", "From", "date"),
    text("to", "To", "date"),
  );
  const named = ["search", "status", "flow", "user", "label", "cursor"].map((name) => [name, query.get(name)]);
  const wanted = {
    ...Object.fromEntries(named),
    since: dayStart(query.get("from"), 0),
    until: dayStart(query.get("to"), 1),
  };

  const [list, nothing, pages] = [h("div", "card runs"), h("div"), h("div", "buttons")];
  /** @type {Map<string, HTMLElement>} */
  let rows = new Map();
  const refresh = async () => {
    /** @type {{runs: Summary[], next: string | null}} */
    const { runs, next } = await get("summaries", wanted);
    rows = new Map(runs.map((run) => [run.id, row(run, rows.get(run.id))]));
    arrange(list, [...rows.values()]);
    const hint = query.size ? "None fits these filters." : h("a", { href: "#/start" }, "Start one");
    redraw(nothing, !runs.length, () => !runs.length && empty("No runs", hint));
    redraw(pages, next, () => pageLinks("/runs", query, next));
  };
  await poll(signal, refresh).catch((error) => {
    // The filters stay, so that one which cannot be read can be mended.
    if (![400, 422].includes(error.status)) throw error;
    nothing.append(h("p", { class: "notice failed", role: "alert" }, error.message));
  });
  return h("div", "stack", h("h1", {}, "Runs"), search, list, nothing, pages);
}

/** @type {(day: string | null, later: number) => string | null} In the person's own time zone. */
function dayStart(day, later) {
  const start = new Date(`${day}T00:00`);
  start.setDate(start.getDate() + later);
  return start.toJSON();
}

/** @type {(run: Summary, link?: HTMLElement) => HTMLElement} */
function row(run, link = h("a", { href: runAddress(run.id) })) {
  const spent = [hasEnded(run.status) && took(run), run.cost_usd !== null && dollars(run.cost_usd)];
  redraw(link, run, () => [
    h(
      "div",
      "what",
      h("div", "name", h("strong", {}, run.flow), h("span", "id", run.id), labelsOf(run)),
      h("p", "line", revealed(run.about)),
      run.failure && h("p", "line failed", run.failure),
    ),
    h("span", "who muted", run.user === "user" ? "" : run.user),
    h(
      "div",
      "when",
      h("time", { datetime: run.created_at }, date(run.created_at)),
      h("p", "facts", spent.filter(Boolean).join(" · ")),
    ),
    badge(run.status),
  ]);
  return link;
}
