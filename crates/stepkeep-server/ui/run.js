// One run, live. Its report says how it stands, and its events say how it got there.

import { askToCancel, askToFork, askToUpgrade } from "./actions.js";
import { get, hasEnded, post, runPath } from "./api.js";
import { attachmentsIn, gallery } from "./attachments.js";
import { h, redraw } from "./dom.js";
import { gateList } from "./gates.js";
import { graph } from "./graph.js";
import { history, stepsOf } from "./history.js";
import { Journal } from "./journal.js";
import { follow, poll, throttled } from "./live.js";
import { attempts, badge, button, captioned, labelsOf } from "./parts.js";
import { mayOperate } from "./session.js";
import { facts, failure, family, notices, whyQueued } from "./standing.js";
import { rich } from "./text.js";
import { asRequest, isBlank, readable } from "./values.js";

/** @import { Inbox, Run } from "./api.js" */

const MAX_GATES = 50;

/** @type {import("./app.js").Page} */
export async function runPage({ name: id, signal }) {
  /** @type {Run} */
  let run = await get(runPath(id));
  let isFollowing = false;
  let followedAt = "";
  // `poll` gives these, once it has begun.
  let refreshNow = () => {};
  let refreshRelatedNow = () => {};
  const journal = new Journal();
  const past = history(id, journal, () => run.state);
  const picture = graph(id, () => ({ steps: journal.start?.graph, rows: journal.outermost() }), past.choose);
  const gates = gateList(signal, () => refreshNow());
  const [status, figures, relatives] = [h("span", { role: "status" }), h("div", "card overview"), h("div", "meta")];
  const [failed, outcome, queued, changed, given, output] = [1, 2, 3, 4, 5, 6].map(() => h("div", "stack"));
  const moreGates = h(
    "a",
    { href: `#/?${new URLSearchParams({ search: id })}` },
    "Find its other requests in the inbox",
  );
  const { problem, attempt } = attempts();
  function refreshAll() {
    refreshNow();
    refreshRelatedNow();
  }
  const resume = button("Resume", () => attempt(() => post(runPath(id, "resume"), {}).then(refreshAll)), "primary");
  const upgrade = button("Upgrade", () => attempt(() => askToUpgrade(id, refreshAll)));
  const cancel = button("Cancel run", () => askToCancel(id, refreshAll));
  const draw = throttled(() => {
    picture.draw();
    past.draw();
    const [input, row] = [journal.start?.input ?? null, journal.failedRow(run.error)];
    redraw(
      given,
      input,
      () =>
        !isBlank(input) &&
        h("div", "card input", captioned("Input", readable(asRequest(input))), gallery(run.id, attachmentsIn(input))),
    );
    redraw(failed, [run.error, row?.first.seq], () => failure(run, row, past.reveal));
  });

  async function refresh() {
    if (!["completed", "cancelled"].includes(run.status)) run = await get(runPath(id));
    redraw(status, run.status, () => badge(run.status));
    redraw(figures, [run.usage, run.status], () => facts(run));
    redraw(outcome, [run.status, run.warnings, run.in_doubt, run.undone, run.waiting_for, run.gates.length], () =>
      notices(run),
    );
    const result = () => (typeof run.output === "string" ? rich(run.output) : readable(run.output));
    redraw(output, run.output, () => run.output !== null && h("div", "card output", captioned("Output", result())));
    resume.hidden = !run.can_resume;
    cancel.hidden = hasEnded(run.status);
    moreGates.hidden = run.gates.length <= MAX_GATES;
    draw();
    if (!isFollowing) listen();
    const why = run.status === "queued" ? await whyQueued(run) : [];
    redraw(queued, why, () => why.map((text) => h("p", "notice", text)));
    /** @type {Inbox | false} */
    const open = run.gates.length > 0 && (await get(runPath(id, "gates"), { limit: MAX_GATES }));
    await gates.show(open ? open.gates : []);
  }

  /** Its forks, and whether its flow has changed. Both change seldom. */
  async function refreshRelated() {
    const canMove = !hasEnded(run.status) || run.can_resume;
    const [{ runs: forks }, flow] = await Promise.all([
      get("summaries", { forked_from: id }),
      canMove && get(runPath(id, "flow")),
    ]);
    redraw(relatives, forks, () => family(run, forks));
    upgrade.hidden = !flow.changed || flow.fault !== null;
    const words = flow.fault
      ? `Its file has changed, and does not load:\n${flow.fault}`
      : "Its flow has changed since it began. Upgrade it to take the change.";
    redraw(changed, flow, () => flow.changed && h("p", "notice waiting", words));
  }

  /** A failed run's stream has ended, and begins again if anybody resumes it. */
  async function listen() {
    isFollowing = true;
    while (followedAt !== run.updated_at) {
      followedAt = run.updated_at;
      await follow(id, journal, signal, (entries) => {
        draw();
        if (entries.some(({ time }) => time >= run.updated_at)) refreshNow();
        if (entries.some(({ type }) => type === "run_upgraded")) picture.load().catch(() => {});
        if (journal.hasEnded) refreshRelatedNow();
      });
    }
    isFollowing = false;
  }

  [refreshNow, refreshRelatedNow] = await Promise.all([
    poll(signal, refresh),
    poll(signal, refreshRelated, 10_000),
    picture.load(),
  ]);
  const actions = h(
    "div",
    "buttons",
    resume,
    upgrade,
    button("Fork", () => askToFork(id, stepsOf(journal))),
    cancel,
  );
  const name = h("div", "name", h("h1", {}, run.flow), status, h("span", "id", id), labelsOf(run));
  return h(
    "div",
    "stack",
    h("div", "heading", name, mayOperate() && actions),
    [problem, relatives, figures, failed, changed, outcome, queued, gates.element, moreGates],
    h("div", "pair", given, output),
    h("div", "split", picture.element, past.element),
  );
}
