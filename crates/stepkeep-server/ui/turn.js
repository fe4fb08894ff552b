// One turn of a chat, from its run's journal: the message, all that the agent wrote, its calls, and who decided them.

import { askToCancel } from "./actions.js";
import { hasEnded } from "./api.js";
import { attachmentsIn, gallery } from "./attachments.js";
import { arrange, h, redraw } from "./dom.js";
import { date } from "./format.js";
import { Journal, statusOf } from "./journal.js";
import { follow, read, throttled } from "./live.js";
import { badge, button, captioned, data, provisional, runLink } from "./parts.js";
import { rich } from "./text.js";
import { asRequest, isBlank, readable } from "./values.js";

/** @import { Summary } from "./api.js" */
/** @import { Row } from "./journal.js" */
/** @typedef {{attachments?: import("./attachments.js").Attachment[], partial?: boolean}} More */

/** @type {(isOwn: boolean, from: string, run: string, time: string, said: unknown, more?: More) => HTMLElement} */
export function bubble(isOwn, from, run, time, said, { attachments, partial } = {}) {
  const content = typeof said !== "string" ? readable(said) : isOwn ? data(said) : rich(said);
  return h(
    "div",
    `bubble ${isOwn ? "user" : "assistant"}`,
    h("div", "caption", `${from} · `, runLink(run, date(time))),
    !isBlank(said) && content,
    gallery(run, attachments),
    partial && h("div", "caption", "Cut short"),
  );
}

/** @param {Summary} first @param {AbortSignal} signal @param {() => void} onChange */
export function turnOf(first, signal, onChange) {
  const { id, flow, user } = first;
  const journal = new Journal();
  const [element, message, rows, end] = [1, 2, 3, 4].map(() => h("div", "stack"));
  element.append(message, rows, end);
  /** @type {Map<Row, HTMLElement>} */
  const drawn = new Map();
  let [run, isFollowing] = [first, false];

  function draw() {
    const { start, output } = journal;
    redraw(
      message,
      Boolean(start),
      () =>
        start &&
        bubble(true, user, id, start.time, asRequest(start.input), { attachments: attachmentsIn(start.input) }),
    );
    const shown = journal
      .all()
      .filter(isForChat)
      .toSorted((a, b) => a.first.seq - b.first.seq);
    for (const row of shown) {
      const holder = drawn.get(row) ?? h("div");
      drawn.set(row, holder);
      redraw(holder, [statusOf(row), row.text], () => lineOf(row));
    }
    arrange(
      rows,
      shown.flatMap((row) => drawn.get(row) ?? []),
    );
    // Mostly it is the last thing that the model wrote.
    const isShown =
      output === undefined || shown.some((row) => row.kind === "model" && row.last?.output?.text === output);
    const stop = !hasEnded(run.status) && button("Stop", () => askToCancel(id, onChange), "quiet");
    redraw(end, [run.status, isShown], () => [
      !isShown && bubble(false, flow, id, run.updated_at, output),
      run.status !== "completed" &&
        h("div", { class: "meta", role: "status" }, badge(run.status), run.failure, runLink(id, "See the run"), stop),
    ]);
  }

  /** @param {Row} row */
  function lineOf(row) {
    const { kind, title, text, first, last, errors } = row;
    if (kind === "decision") return h("p", "event muted", title);
    if (kind === "steering")
      return bubble(true, first.by, id, first.time, first.text, { attachments: first.attachments });
    if (kind === "partial") return bubble(false, flow, id, first.time, first.line.text, { partial: true });
    if (kind === "model" && text) return provisional(text);
    if (kind === "model")
      return last?.output?.text && bubble(false, flow, id, last.time, last.output.text, last.output);
    const summary = h("summary", {}, h("i", `dot ${statusOf(row)}`), " ", h("code", {}, title), ` · ${statusOf(row)}`);
    const result = last?.output === undefined ? errors.at(-1)?.message : captioned("Result", readable(last.output));
    return h(
      "details",
      "event",
      summary,
      h(
        "div",
        "stack",
        captioned("Arguments", readable(row.sent ?? first.request)),
        result,
        gallery(id, attachmentsIn(last?.output)),
      ),
    );
  }

  /** @param {Summary} latest */
  async function update(latest) {
    const hasGrown = !journal.start || latest.updated_at !== run.updated_at;
    run = latest;
    // One that is followed from its start also gets the text that is being written.
    if (!isFollowing && hasGrown && hasEnded(run.status)) await read(id, journal);
    draw();
    if (isFollowing || hasEnded(run.status)) return;
    isFollowing = true;
    const drawSoon = throttled(draw);
    const following = follow(id, journal, signal, (entries) => {
      drawSoon();
      if (entries.some(({ seq }) => seq)) onChange();
    });
    following.then(() => (isFollowing = false));
  }
  return { element, update };
}

/** @param {Row} row What the roles of a team say to each other lies deeper, and a summary is for the model alone. */
const isForChat = ({ kind, depth, first }) =>
  ["decision", "steering"].includes(kind) ||
  (depth === 1 && ["model", "tool", "partial"].includes(kind) && !/(^|\/)summary\./.test(first.key));
