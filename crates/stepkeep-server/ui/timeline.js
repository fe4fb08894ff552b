// One row of a run's timeline: a line, which opens to all that is known of it.

import { get, runPath } from "./api.js";
import { fill, h, redraw } from "./dom.js";
import { date, dollars, duration, tokens } from "./format.js";
import { graph } from "./graph.js";
import { statusOf } from "./journal.js";
import { exchange } from "./messages.js";
import { attempts, button, captioned, data, provisional } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @import { Row } from "./journal.js" */

/** @type {(id: string, row: Row) => {element: HTMLElement, draw: () => void}} */
export function timelineRow(id, row) {
  const [summary, body, live] = [h("summary"), h("div", "body stack"), h("div", "body")];
  const details = h("details", { toggle: draw }, summary, body);
  const element = h("div", `row ${row.kind}`, details, live);
  element.style.setProperty("--depth", String(Math.min(row.depth, 5)));
  /** @type {ReturnType<typeof graph> | undefined} That of its child run. */
  let picture;
  function draw() {
    const status = statusOf(row);
    const version = [status, row.last?.seq, row.errors.length, Boolean(row.sent)];
    redraw(summary, version, () => line(row, status));
    redraw(live, row.text ?? "", () => row.text && provisional(row.text));
    if (!details.open) return;
    if (row.child && !picture) {
      const progress = () => ({ steps: row.child?.graph, rows: Map.groupBy(row.rows, ({ title }) => title) });
      picture = graph(id, progress, () => {}, row.child.scope);
      picture.load().catch((error) => picture?.element.replaceChildren(error.message));
    }
    redraw(body, [version, Boolean(picture)], () => [picture?.element, ...detailsOf(id, row)]);
    picture?.draw();
  }
  return { element, draw };
}

/** @type {(row: Row, status: string) => Child[]} */
function line({ kind, title, first, last, errors }, status) {
  const [usage, tries] = [last?.usage, errors.length + Number(status !== "failed")];
  const facts = [
    status !== "completed" && status,
    first.item !== undefined && `item ${first.item}`,
    tries > 1 && `try ${tries}`,
    last?.reused && "reused",
    last?.cached && "cached",
    usage && tokens(usage),
    usage?.cost_nano_usd !== undefined && dollars(usage.cost_nano_usd / 1e9),
    last && duration(Math.max(0, Date.parse(last.time) - Date.parse(first.time))),
    !status && date(first.at ?? first.time),
  ];
  const isCall = Boolean(status) && kind !== "visit";
  return [
    h("i", `dot ${status}`),
    h("span", "title", isCall && h("span", "muted", `${kind} `), title),
    h("span", "facts", facts.filter(Boolean).join(" · ")),
  ];
}

/** @type {(id: string, row: Row) => Child[]} */
function detailsOf(id, row) {
  const { kind, first, last } = row;
  const values = {
    Asked: first.prompt,
    [kind === "tool" ? "Arguments" : "Request"]: kind === "model" ? undefined : (first.request ?? undefined),
    "Changed to": row.sent ?? first.args,
    Reason: first.reason,
    Value: first.value,
    Output: kind === "model" ? undefined : last?.output,
  };
  return [
    h("small", {}, `${date(first.time)} · entry ${first.seq}`),
    ...(kind === "model" ? exchange(row) : []),
    ...Object.entries(values).map(([title, value]) => value !== undefined && captioned(title, data(value))),
    ...row.errors.map((error) => h("p", "notice failed", `${error.kind}: ${error.message}`)),
    last && kind === "visit" && stateAfter(id, last.seq, first.scope),
  ];
}

/** @type {(id: string, seq: number, scope?: number) => HTMLElement} */
function stateAfter(id, seq, scope) {
  const { problem, attempt } = attempts();
  async function load() {
    const { state, steps } = await get(runPath(id, "state"), { seq, scope });
    const whose = scope ? "The child run's" : "The run's";
    fill(element, captioned(`${whose} state after this step`, data(state)), captioned("Outputs so far", data(steps)));
    element.focus({ preventScroll: true });
  }
  const offer = button("Show the state after this step", () => attempt(load), "quiet");
  const element = h("div", { class: "stack", tabindex: "-1" }, offer, problem);
  return element;
}
