// A conversation with an agent or a team. Each message is a run, so a turn outlasts the page.

import { get, hasEnded, post, runPath } from "./api.js";
import { h, redraw } from "./dom.js";
import { date } from "./format.js";
import { gateList } from "./gates.js";
import { Journal } from "./journal.js";
import { follow, poll, throttled } from "./live.js";
import { pager } from "./pager.js";
import { badge, button, data, empty, form, labelled, named, provisional, runLink, select, submit } from "./parts.js";
import { askToCancel } from "./run.js";
import { session } from "./session.js";
import { lacks } from "./start.js";

/** @import { Catalog, Run } from "./api.js" */
/** @typedef {{from: string, text: string, run: string, time: string}} Message */

/** @type {import("./app.js").Page} */
export async function chatPage({ query, signal }) {
  /** @type {Catalog} */
  const { flows } = await get("flows");
  const partners = flows.filter(({ kind }) => kind !== "flow");
  const partner = partners.find(({ name }) => name === query.get("with")) ?? partners.at(0);
  const title = h("h1", {}, "Chat");
  if (!partner) return h("div", "narrow stack", title, empty("Nobody to talk to", "This server has no agent or team."));

  const who = select(named(partners.map(({ name }) => name)), partner.name, "with");
  const topic = h("input", { id: "topic", value: query.get("topic") || partner.name, autocapitalize: "off" });
  /** @param {Record<string, string>} query */
  const go = (query) => (location.hash = `#/chat?${new URLSearchParams(query)}`);
  who.addEventListener("change", () => go({ with: who.value }));
  topic.addEventListener("change", () => go({ with: who.value, topic: topic.value.trim() }));
  const heading = h("div", "heading", title, h("div", "filters", labelled("With", who), labelled("Topic", topic)));
  return h("div", "narrow chat stack", heading, lacks(partner), await conversation(partner.name, topic.value, signal));
}

/** @type {(flow: string, topic: string, signal: AbortSignal) => Promise<HTMLElement[]>} */
async function conversation(flow, topic, signal) {
  const user = session.name;
  const [log, gates] = [pager(bubble, "Nothing has been said on this topic."), gateList(() => nudge())];
  const [live, progress] = [h("div", "stack"), h("div", { class: "meta", role: "status" })];
  log.element.role = "log";
  /** @type {Message[]} */
  let messages = [];
  /** @type {Run | undefined} The run that holds the topic, or the last that did. */
  let turn;
  let nudge = () => {};

  /** @param {Run} run */
  function watch(run) {
    if (run.id !== turn?.id) {
      const journal = new Journal();
      const draw = throttled(() => {
        const texts = journal.all().flatMap((row) => (row.text && row.depth === 1 ? [row.text] : []));
        keepingToEnd(() => redraw(live, texts, () => texts.map(provisional)));
      });
      follow(run.id, journal, signal, (entries) => {
        draw();
        if (entries.some(({ seq }) => seq)) nudge();
      });
    }
    turn = run;
  }

  async function refresh() {
    const known = turn;
    const isOpen = known && !hasEnded(known.status);
    const queue = { user, queued_on: topic, limit: 500 };
    /** @type {Run | undefined} */
    const run = isOpen ? await get(runPath(known.id)) : (await get("runs", queue)).runs.at(-1);
    if (run && turn === known) watch(run);
    const stored = await storedMessages(flow, user, topic);
    const shown = new Map(messages.map((message) => [JSON.stringify(message), message]));
    messages = stored.map((message) => shown.get(JSON.stringify(message)) ?? message);
    keepingToEnd(() => {
      log.show(messages);
      gates.show(turn?.gates ?? []);
      redraw(progress, [turn?.id, turn?.status], () => turn && standing(turn, () => nudge()));
    });
  }

  const box = h("textarea", { rows: 1, required: true, "aria-label": "Message", placeholder: `Write to ${flow}` });
  async function send() {
    const message = box.value;
    // The answer can be on the page a moment before the turn's end is.
    if (turn && !hasEnded((await get(runPath(turn.id))).status)) {
      throw new Error("The last turn is not over. Wait for it, or stop it.");
    }
    watch(await post("runs", { flow, user, topic, input: { message } }));
    // What was typed meanwhile begins the next message.
    if (box.value.startsWith(message)) box.value = box.value.slice(message.length);
    scrollToEnd();
    nudge();
  }
  const composer = form(send, h("div", "composer", box, submit("Send")));
  box.addEventListener("keydown", (event) => {
    // A touch keyboard has no Shift+Enter for a new line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    composer.requestSubmit();
  });
  nudge = await poll(signal, refresh);
  requestAnimationFrame(scrollToEnd);

  /** @param {() => void} change */
  function keepingToEnd(change) {
    const wasAtEnd = composer.isConnected && scrollY + innerHeight >= document.documentElement.scrollHeight - 40;
    change();
    if (wasAtEnd) scrollToEnd();
  }
  return [log.element, live, gates.element, progress, composer];
}

const scrollToEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/**
 * Each role of a team keeps its own conversation with the user.
 * @type {(flow: string, user: string, topic: string) => Promise<Message[]>}
 */
async function storedMessages(flow, user, topic) {
  /** @type {{conversations: {owner: string, messages: Message[]}[]}} */
  const { conversations } = await get("conversations", { user, topic, remote: user, limit: 500 });
  const own = conversations.filter(({ owner }) => owner === flow || owner.startsWith(`${flow}.`));
  return own.flatMap(({ messages }) => messages).sort((a, b) => Date.parse(a.time) - Date.parse(b.time));
}

/** @param {Message} message */
function bubble({ from, text, run, time }) {
  const caption = h("div", "caption", `${from} · `, runLink(run, date(time)));
  return {
    element: h("div", `bubble ${from === session.name ? "user" : "assistant"}`, caption, data(text)),
    draw() {},
  };
}

/** @type {(turn: Run, onStopped: () => void) => import("./dom.js").Child[]} */
function standing({ id, status, error }, onStopped) {
  if (status === "completed") return [];
  const stop = !hasEnded(status) && button("Stop", () => askToCancel(id, onStopped), "quiet");
  return [badge(status), error?.message, runLink(id, "See the run"), stop];
}
