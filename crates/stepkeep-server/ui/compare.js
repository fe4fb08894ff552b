// A fork beside its original: what each call was asked, and what came back.

import { get, runPath } from "./api.js";
import { h } from "./dom.js";
import { pretty, same } from "./json.js";
import { read } from "./live.js";
import { badge, captioned, runLink } from "./parts.js";
import { facts } from "./standing.js";
import { difference } from "./text.js";

/** @import { Run } from "./api.js" */
/** @import { Journal, Row } from "./journal.js" */

const MAX_SHOWN = 50;

/** @type {import("./app.js").Page} */
export async function comparePage({ name: id }) {
  /** @type {Run} */
  const fork = await get(runPath(id));
  if (!fork.forked_from) throw new Error(`Run ${id} is not a fork.`);
  /** @type {Run} */
  const original = await get(runPath(fork.forked_from));
  const [before, after] = (await Promise.all([read(original.id), read(id)])).map(byPlace);
  const pairs = [...new Set([...after.keys(), ...before.keys()])].map((place) => ({
    old: before.get(place),
    latest: after.get(place),
  }));
  const differing = pairs.filter(({ old, latest }) => !old || !latest || !same(partsOf(old), partsOf(latest)));
  const reused = [...after.values()].filter((row) => row.last?.reused).length;

  /** @type {(title: string, run: Run) => HTMLElement} */
  const side = (title, run) =>
    h("div", "card stack", h("div", "name", h("h2", {}, title), runLink(run.id), badge(run.status)), facts(run));
  const ends = await changes(...[original, fork].map((run) => ({ Output: run.output, Error: run.error?.message })));
  const summary = `Steps and calls: ${pairs.length - differing.length} the same, ${differing.length} different, ${reused} reused.`;
  return h(
    "div",
    "stack",
    h("h1", {}, `A fork of ${fork.flow}, compared`),
    h("div", "pair", side("Original", original), side("Fork", fork)),
    h("section", "card stack", h("h2", {}, "The result"), ends.length > 0 ? ends : h("p", "muted", "It is the same.")),
    h("p", "muted", summary),
    await Promise.all(differing.slice(0, MAX_SHOWN).map(({ old, latest }) => card(old, latest))),
    differing.length > MAX_SHOWN && h("p", "muted", `Only the first ${MAX_SHOWN} are shown.`),
  );
}

/** @param {Journal} journal Its visits and calls, each under a key that its counterpart has too. */
function byPlace(journal) {
  /** @type {Map<string, Row>} */
  const places = new Map();
  /** @type {(rows: Row[], path: string) => void} */
  function walk(rows, path) {
    const seen = new Map();
    for (const row of rows.filter(({ status }) => status)) {
      const name = `${path}/${row.first.key ?? row.title}`;
      seen.set(name, (seen.get(name) ?? 0) + 1);
      places.set(`${name} ${seen.get(name)}`, row);
      walk(row.rows, `${name} ${seen.get(name)}`);
    }
  }
  walk(journal.top, "");
  return places;
}

/** @type {(row?: Row) => Record<string, unknown>} */
const partsOf = (row) => ({
  Request: row?.sent ?? row?.first.request,
  Output: row?.kind === "model" && !row.last?.output?.calls?.length ? row.last?.output?.text : row?.last?.output,
  Error: row?.last?.error?.message,
});

/** @param {Record<string, unknown>[]} both */
function changes(...[old, latest]) {
  /** @param {unknown} value */
  const text = (value) =>
    value === undefined || value === null ? "" : `${typeof value === "string" ? value : pretty(value)}\n`;
  const names = Object.keys(old).filter((name) => text(old[name]) !== text(latest[name]));
  /** @param {string} name */
  const shown = (name) =>
    difference(text(old[name]), text(latest[name])).catch((error) => h("p", "muted", error.message));
  return Promise.all(names.map(async (name) => captioned(name, await shown(name))));
}

/** @type {(old?: Row, latest?: Row) => Promise<HTMLElement>} */
async function card(old, latest) {
  const row = /** @type {Row} */ (latest ?? old);
  const title = row.kind === "visit" ? row.title : `${row.parent?.title ?? ""}: ${row.kind} ${row.title}`;
  const only = !(old && latest) && h("span", "badge", `only in the ${old ? "original" : "fork"}`);
  return h(
    "section",
    "card stack",
    h("div", "name", h("h2", {}, title), only),
    await changes(partsOf(old), partsOf(latest)),
  );
}
