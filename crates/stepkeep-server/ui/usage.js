// Runs, failures, tokens, cost and time at gates, as charts.

import { get } from "./api.js";
import { h } from "./dom.js";
import { anyOf, filters } from "./filters.js";
import { count, dollars, duration, number } from "./format.js";
import { empty, figures, revealed } from "./parts.js";

/**
 * @typedef {{name: string, runs: number, failures: number, model_calls: number, unpriced_calls: number,
 *   input_tokens: number, output_tokens: number, cost_usd: unknown, gates: number, gate_seconds: unknown}} Row
 * @typedef {{first_day: string, last_day: string, total: Row, days: Row[], flows: Row[], models: Row[],
 *   users: Row[]}} Usage
 * @typedef {{name: string, of: (row: Row) => number, write: (amount: number) => string}} Measure
 */

const DAY = 86_400_000;
/** @param {number} amount */
const whole = (amount) => amount.toLocaleString("en");

/** @type {Record<string, Measure>} */
const MEASURES = {
  runs: { name: "Runs", of: (row) => row.runs, write: whole },
  failures: { name: "Failures", of: (row) => row.failures, write: whole },
  tokens: { name: "Tokens", of: (row) => row.input_tokens + row.output_tokens, write: whole },
  cost: { name: "Cost", of: (row) => number(row.cost_usd), write: dollars },
  gates: { name: "Time at gates", of: (row) => Math.round(number(row.gate_seconds) * 1000), write: duration },
};

/** @type {import("./app.js").Page} */
export async function usagePage({ query }) {
  const days = Math.min(Number(query.get("days")) || 30, 366);
  const since = new Date(Date.now() - (days - 1) * DAY).toISOString().slice(0, 10);
  /** @type {[Usage, import("./api.js").Catalog]} */
  const [usage, { flows }] = await Promise.all([
    get("usage", { since, flow: query.get("flow"), user: query.get("user") }),
    get("flows"),
  ]);
  const { form, choice, text } = filters("/usage", query);
  const search = form(
    choice("days", "Period", [
      ["7", "7 days"],
      ["", "30 days"],
      ["90", "90 days"],
      ["365", "A year"],
    ]),
    choice("flow", "Flow", anyOf(flows.map(({ name }) => name))),
    text("user", "User"),
  );
  const title = h("h1", {}, "Usage");
  if (usage.days.length === 0)
    return h("div", "stack", title, search, empty("Nothing has run", "Choose another period."));

  const { total } = usage;
  const all = Object.values(MEASURES);
  const totals = Object.fromEntries(all.map(({ name, of, write }) => [name, write(of(total))]));
  const wait = total.gates > 0 && duration(Math.round(MEASURES.gates.of(total) / total.gates));
  return h(
    "div",
    "stack",
    title,
    search,
    h("div", "card totals", figures({ ...totals, "Average wait": wait })),
    total.unpriced_calls > 0 &&
      h(
        "p",
        "notice waiting",
        `The cost leaves out ${count(total.unpriced_calls, "call")} of models that have no price.`,
      ),
    h(
      "div",
      "charts",
      all.map((measure) => chart(usage, measure)),
    ),
    table("Flow", usage.flows, all),
    table("Model", usage.models, [
      { name: "Calls", of: (row) => row.model_calls, write: whole },
      MEASURES.tokens,
      MEASURES.cost,
    ]),
    table("User", usage.users, all),
    table("Day", usage.days.toReversed(), all),
  );
}

/** @type {(usage: Usage, measure: Measure) => HTMLElement} */
function chart({ first_day, last_day, days }, { name, of, write }) {
  const amounts = new Map(days.map((row) => [row.name, of(row)]));
  const most = Math.max(0, ...amounts.values());
  const columns = [];
  for (let time = Date.parse(first_day); time <= Date.parse(last_day); time += DAY) {
    const day = new Date(time).toISOString().slice(0, 10);
    columns.push(h("span", { title: `${day}: ${write(amounts.get(day) ?? 0)}` }, bar(amounts.get(day) ?? 0, most)));
  }
  const label = `${name} by day, at most ${write(most)}. The table by day has the figures.`;
  return h(
    "figure",
    `card chart ${name === "Failures" ? "failed" : ""}`,
    h("figcaption", "heading", h("h2", {}, name), h("small", {}, `at most ${write(most)} a day`)),
    h("div", { class: "columns", role: "img", "aria-label": label }, columns),
    h("div", "heading", h("small", {}, first_day), h("small", {}, `${last_day} UTC`)),
  );
}

/** @type {(amount: number, most: number) => HTMLElement} */
function bar(amount, most) {
  const element = h("i", "bar");
  element.style.setProperty("--share", amount > 0 ? `max(2px, ${(100 * amount) / most}%)` : "0px");
  return element;
}

/** @type {(by: string, rows: Row[], measures: Measure[]) => HTMLElement | false} */
function table(by, rows, measures) {
  const most = measures.map(({ of }) => Math.max(0, ...rows.map(of)));
  /** @param {Row} row */
  function line(row) {
    const cells = measures.map(({ of, write }, at) => h("td", {}, write(of(row)), bar(of(row), most[at])));
    const name = row.name ? revealed(row.name) : h("i", "muted", "forgotten");
    const runs =
      ["Flow", "User"].includes(by) && row.name && `#/runs?${new URLSearchParams({ [by.toLowerCase()]: row.name })}`;
    return h("tr", {}, h("th", { scope: "row" }, runs ? h("a", { href: runs }, name) : name), cells);
  }
  const head = h(
    "tr",
    {},
    [by, ...measures.map(({ name }) => name)].map((name) => h("th", { scope: "col" }, name)),
  );
  const attributes = { class: "card scrolls", tabindex: "0", "aria-label": `By ${by.toLowerCase()}` };
  return (
    rows.length > 0 &&
    h("section", attributes, h("table", "usage", h("thead", {}, head), h("tbody", {}, rows.map(line))))
  );
}
