// One run, live. Its report says how it stands, and its events say how it got there.

import { get, hasEnded, post, runPath } from "./api.js";
import { h, redraw } from "./dom.js";
import { date, dollars, duration, tokens } from "./format.js";
import { gateList } from "./gates.js";
import { graph } from "./graph.js";
import { history, stepsOf } from "./history.js";
import { Journal } from "./journal.js";
import { follow, poll, throttled } from "./live.js";
import { ask, attempts, badge, button, captioned, data, exact, labelled, named, runAddress, select } from "./parts.js";
import { mayOperate, session } from "./session.js";

/** @import { Run } from "./api.js" */
/** @import { Child } from "./dom.js" */

/** @type {import("./app.js").Page} */
export async function runPage({ name: id, signal }) {
  /** @type {Run} */
  let run;
  let [isFollowing, followedAt, nudge] = [false, "", () => {}];
  const journal = new Journal();
  const past = history(id, journal, () => run.state);
  const picture = await graph(id, journal, past.choose);
  const gates = gateList(() => nudge());
  const [title, status, facts, outcome] = [h("h1"), h("span", { role: "status" }), h("dl", "card"), h("div", "stack")];
  const { problem, attempt } = attempts();
  const resume = button("Resume", () => attempt(() => post(runPath(id, "resume"), {}).then(show)), "primary");
  const cancel = button("Cancel run", () => askToCancel(id, show));
  const draw = throttled(() => {
    picture.draw();
    past.draw();
  });

  /** @param {Run} latest */
  function show(latest) {
    run = latest;
    redraw(title, run.flow, () => run.flow);
    redraw(status, run.status, () => badge(run.status));
    redraw(facts, [run.usage, run.status], () => figures(run));
    const noticed = [run.status, run.warnings, run.in_doubt, run.undone, run.waiting_for, run.gates.length];
    redraw(outcome, noticed, () => notices(run));
    [resume.hidden, cancel.hidden] = [run.status !== "failed", hasEnded(run.status)];
    gates.show(run.gates);
    draw();
    if (!isFollowing) listen();
  }

  /** A failed run's stream has ended, and begins again if anybody resumes it. */
  async function listen() {
    isFollowing = true;
    while (followedAt !== run.updated_at) {
      followedAt = run.updated_at;
      await follow(id, journal, signal, (entries) => {
        draw();
        if (entries.some(({ time }) => time >= run.updated_at)) nudge();
      });
    }
    isFollowing = false;
  }

  nudge = await poll(signal, async () => {
    if (!["completed", "cancelled"].includes(run?.status)) show(await get(runPath(id)));
  });
  const actions = h(
    "div",
    "buttons",
    resume,
    button("Fork", () => askToFork(id, stepsOf(journal))),
    cancel,
  );
  return h(
    "div",
    "stack",
    h("div", "heading", h("div", "name", title, status, h("span", "id", id)), mayOperate() && actions),
    problem,
    facts,
    outcome,
    gates.element,
    h("div", "split", picture.element, past.element),
  );
}

/** @type {(run: Run) => Child[]} */
function figures({ usage, ...run }) {
  const cost = usage.cost_usd === null ? "unknown" : dollars(Number(JSON.stringify(usage.cost_usd)));
  const all = {
    Started: date(run.created_at),
    Took: hasEnded(run.status) && duration(Date.parse(run.updated_at) - Date.parse(run.created_at)),
    "Started by": run.started_by,
    Conversation: run.topic && `${run.user} on ${run.topic}`,
    "Model calls": usage.model_calls.toLocaleString("en"),
    "Tool calls": usage.tool_calls.toLocaleString("en"),
    Tokens: usage.model_calls > 0 && tokens(usage),
    Cost: usage.model_calls > 0 && cost,
  };
  return Object.entries(all).map(([name, value]) => value && h("div", {}, h("dt", {}, name), h("dd", {}, value)));
}

/** @type {(run: Run) => Child[]} */
function notices(run) {
  // An open gate speaks for itself.
  const isUnexplained = run.gates.length === 0;
  const doubts = run.in_doubt.map((call) => {
    const text = `Nobody knows whether ${call.tool} took effect in ${call.step}. Look in the other system.`;
    return h("div", "notice failed stack", h("p", {}, text), exact(call.arguments));
  });
  const undone = run.undone.map((call) => {
    return h("div", "notice stack", h("p", {}, `Undone: ${call.tool} in ${call.step}`), exact(call.arguments));
  });
  const waits = run.status === "waiting" && isUnexplained ? run.waiting_for : [];
  return [
    run.error &&
      h("p", "notice failed", `Failed${run.error.step ? ` at ${run.error.step}` : ""}: ${run.error.message}`),
    ...doubts,
    ...undone,
    ...run.warnings.map((warning) => h("p", "notice waiting", warning)),
    ...waits.slice(0, 5).map((wait) => h("p", "notice", `Waiting: ${wait}`)),
    run.output !== null && h("div", "card output", captioned("Output", data(run.output))),
  ];
}

/** @type {(id: string, onEnded: (run: Run) => void) => void} */
export function askToCancel(id, onEnded) {
  const send = () => post(runPath(id, "cancel"), { by: session.name }).then(onEnded);
  const about = h("p", {}, "Its tools are stopped. Calls that have an undo are undone, and the others stand.");
  ask("Cancel this run?", "Cancel it", send, about);
}

/** @type {(id: string, steps: string[]) => void} */
function askToFork(id, steps) {
  const from = select([["", "Only what has changed"], ...named(steps)]);
  async function send() {
    location.hash = runAddress((await post(runPath(id, "fork"), { from: from.value || undefined })).id);
  }
  const about = h("p", {}, "A fork is a new run of the flow as it is now. It reuses this run's results where it can.");
  ask(
    "Fork this run",
    "Start the fork",
    send,
    about,
    labelled("Run live from", from, "Tools that run live act again."),
  );
}
