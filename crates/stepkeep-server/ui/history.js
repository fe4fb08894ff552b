// What a run has done, under four tabs.

import { fill, h, redraw } from "./dom.js";
import { messagesRow } from "./messages.js";
import { pager } from "./pager.js";
import { button, captioned, data, select } from "./parts.js";
import { timelineRow } from "./timeline.js";

/** @import { Journal, Row } from "./journal.js" */

/** @param {string} id @param {Journal} journal @param {() => unknown} state */
export function history(id, journal, state) {
  /** @param {Row} row */
  const view = (row) => timelineRow(id, row);
  const values = h("div", "exchange stack");
  const lists = {
    Timeline: { kind: "", ...pager(view, "Nothing has happened yet.") },
    Messages: { kind: "model", ...pager(messagesRow, "No model has been called.") },
    Decisions: { kind: "decision", ...pager(view, "Nobody has decided anything.") },
    State: undefined,
  };
  /** @type {typeof lists.Timeline | undefined} */
  let list = lists.Timeline;

  const step = select([["", "All steps"]]);
  step.ariaLabel = "Step";
  step.addEventListener("change", () => draw(Infinity));
  const onlyFailed = h("input", { type: "checkbox", change: () => draw(Infinity) });
  const narrowing = h("div", "narrowing", h("label", "check", onlyFailed, "Only failed"), step);
  const panel = h("div", {}, list.element);
  const tabs = Object.entries(lists).map(([name, own]) => {
    const tab = button(name, () => {
      tabs.forEach((each) => (each.ariaPressed = String(each === tab)));
      list = own;
      narrowing.hidden = !list;
      fill(panel, list?.element ?? values);
      draw();
    });
    tab.ariaPressed = String(own === list);
    return tab;
  });

  /** @param {number} [from] */
  function draw(from) {
    const { start } = journal;
    if (!start) return;
    if (step.length === 1) step.append(...stepsOf(journal).map((name) => new Option(name, name)));
    if (list) {
      const { kind, show } = list;
      /** @param {Row} row */
      const fits = (row) =>
        (!kind || row.kind === kind) &&
        (!step.value || row.step === step.value) &&
        (!onlyFailed.checked || row.status === "failed");
      show(journal.all().filter(fits), from);
    } else {
      const shown = Object.entries({ State: state(), Input: start.input, Settings: start.settings });
      redraw(values, shown, () => shown.map(([title, value]) => captioned(title, data(value))));
    }
  }

  /** @param {string} name A second choice of the same step shows all again. */
  function choose(name) {
    step.value = step.value === name ? "" : name;
    draw(Infinity);
  }

  /** @param {Row} row */
  function reveal(row) {
    step.value = "";
    tabs[0].click();
    const details = lists.Timeline.find(row)?.querySelector("details");
    if (details) details.open = true;
    details?.querySelector("summary")?.focus();
  }
  return { element: h("section", "card history", h("div", "tabs", tabs, narrowing), panel), draw, choose, reveal };
}

/** @type {(journal: Journal) => string[]} */
export const stepsOf = ({ start }) => start?.graph.map((/** @type {{name: string}} */ step) => step.name) ?? [];
