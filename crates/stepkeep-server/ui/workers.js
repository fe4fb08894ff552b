// The processes that are alive on this store.

import { get } from "./api.js";
import { h, redraw } from "./dom.js";
import { count } from "./format.js";
import { poll } from "./live.js";
import { empty, runLink } from "./parts.js";

/** @type {import("./app.js").Page} */
export async function workersPage({ signal }) {
  const list = h("div", "stack");
  await poll(signal, async () => {
    const { workers } = await get("workers");
    redraw(list, workers, () => (workers.length ? workers.map(card) : empty("No workers", "Nothing drives runs.")));
  });
  return h("div", "narrow stack", h("h1", {}, "Workers"), list);
}

/** @param {{name: string, runs: string[], serves: string[]}} worker */
function card({ name, runs, serves }) {
  const load = runs.length ? h("span", "badge running", count(runs.length, "run")) : h("span", "badge", "idle");
  return h(
    "article",
    "card stack",
    h("div", "name", h("h2", {}, name), load),
    serves.length > 0 && h("p", "muted", `Takes model calls for ${serves.join(", ")}`),
    h(
      "div",
      "meta",
      runs.map((id) => runLink(id)),
    ),
  );
}
