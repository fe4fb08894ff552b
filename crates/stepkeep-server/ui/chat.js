// A conversation with an agent or a team. Each message is a run, so a turn outlasts the page.

import { get, hasEnded, runPath } from "./api.js";
import { composerFor } from "./composer.js";
import { arrange, h } from "./dom.js";
import { draft } from "./drafts.js";
import { date } from "./format.js";
import { gateList } from "./gates.js";
import { poll } from "./live.js";
import { pendingId } from "./once.js";
import { button, empty, labelled, named, revealed, select } from "./parts.js";
import { session } from "./session.js";
import { missingRequirements } from "./start.js";
import { bubble, turnOf } from "./turn.js";

/** @import { Catalog, Summary } from "./api.js" */
/** @typedef {{from: string, text: string, run: string, time: string} & import("./turn.js").More} Message */
/** @typedef {{owner: string, topic: string, messages: Message[]}} Conversation */

const TURNS = 20;

/** @param {Record<string, string>} query */
const address = (query) => `#/chat?${new URLSearchParams(query)}`;

/** @type {import("./app.js").Page} */
export async function chatPage({ query, signal }) {
  /** @type {Catalog} */
  const { flows } = await get("flows");
  const partners = flows.filter(({ kind }) => kind !== "flow");
  const partner = partners.find(({ name }) => name === query.get("with")) ?? partners.at(0);
  const title = h("h1", {}, "Chat");
  if (!partner) return h("div", "narrow stack", title, empty("Nobody to talk to", "This server has no agent or team."));

  const [flow, topic] = [partner.name, query.get("topic") || partner.name];
  const who = select(named(partners.map(({ name }) => name)), flow, "with");
  who.addEventListener("change", () => (location.hash = address({ with: who.value })));
  const fresh = button(
    "New conversation",
    () => (location.hash = address({ with: flow, topic: `${flow} ${new Date().toISOString()}` })),
  );
  const heading = h("div", "heading", title, h("div", "buttons", labelled("With", who), fresh));
  const stored = await conversations(flow);
  const said = stored.filter((each) => each.topic === topic).flatMap(({ messages }) => messages);
  const parts = await Promise.all([earlier(flow, topic, stored), conversation(flow, topic, said, signal)]);
  return h("div", "narrow chat stack", heading, missingRequirements(partner), ...parts);
}

/** @type {(flow: string) => Promise<Conversation[]>} Each role of a team keeps its own with the user. */
async function conversations(flow) {
  /** @type {{conversations: Conversation[]}} */
  const { conversations } = await get("conversations", { user: session.name, remote: session.name, limit: 500 });
  return conversations.filter(({ owner }) => owner === flow || owner.startsWith(`${flow}.`));
}

/**
 * A stateless agent has only runs, and a conversation may have outlasted its runs.
 * @type {(flow: string, current: string, stored: Conversation[]) => Promise<HTMLElement | false>}
 */
async function earlier(flow, current, stored) {
  /** @type {{runs: Summary[]}} */
  const { runs } = await get("summaries", { flow, user: session.name, limit: 500 });
  const starts = [
    ...runs.map(({ topic, about, created_at }) => ({ topic, text: about, time: created_at })),
    ...stored.flatMap(({ topic, messages: [first] }) => (first ? [{ topic, text: first.text, time: first.time }] : [])),
  ].toSorted((a, b) => b.time.localeCompare(a.time));
  // The last of each topic is its first message.
  const topics = new Map(
    starts.flatMap((start) => (start.topic && start.topic !== current ? [[start.topic, start]] : [])),
  );
  const links = [...topics].map(([topic, { text, time }]) =>
    h(
      "li",
      {},
      h("a", { href: address({ with: flow, topic }) }, revealed(text.slice(0, 80) || topic)),
      " ",
      h("time", {}, date(time)),
    ),
  );
  return (
    links.length > 0 &&
    h("details", "options", h("summary", {}, `Earlier conversations (${links.length})`), h("ul", "topics", links))
  );
}

/** @type {(flow: string, topic: string, said: Message[], signal: AbortSignal) => Promise<HTMLElement[]>} */
async function conversation(flow, topic, said, signal) {
  const [user, key] = [session.name, `chat ${flow} ${topic}`];
  let [limit, refreshNow] = [TURNS, () => {}];
  const [log, gates] = [h("div", { class: "stack", role: "log" }), gateList(signal, () => refreshNow())];
  function showEarlier() {
    limit = Math.min(limit + TURNS, 500);
    refreshNow();
  }
  const more = button("Show earlier messages", showEarlier, "quiet");
  const nothing = h("p", "empty", "Nothing has been said yet.");
  const messages = said.map((message) => ({
    ...message,
    element: bubble(message.from === user, message.from, message.run, message.time, message.text, {
      partial: message.partial,
    }),
  }));
  /** @type {Map<string, ReturnType<typeof turnOf>>} */
  const turns = new Map();
  const { element: composer, box, setRunning } = draft(key, () => composerFor(flow, topic, key));
  function onSent() {
    scrollToEnd();
    refreshNow();
  }
  composer.addEventListener("sent", onSent, { signal });

  async function refresh() {
    /** @type {{runs: Summary[], next: string | null}} */
    const { runs, next } = await get("summaries", { flow, user, topic, limit });
    const arrived = runs.find(({ id }) => id === pendingId(key));
    if (arrived) box.dispatchEvent(new Event("arrived"));
    const shown = runs.map((run) => {
      const turn = turns.get(run.id) ?? turnOf(run, signal, () => refreshNow());
      turns.set(run.id, turn);
      return { element: turn.element, time: run.created_at, updated: turn.update(run) };
    });
    await Promise.all(shown.map(({ updated }) => updated));
    // Only the words are left of a turn whose run has been removed.
    const left = messages.filter(
      ({ run, time }) => !turns.has(run) && (!next || time > (runs.at(-1)?.created_at ?? "")),
    );
    const all = [...left, ...shown.toReversed()].toSorted((a, b) => a.time.localeCompare(b.time));
    arrange(
      log,
      all.map(({ element }) => element),
    );
    [more.hidden, nothing.hidden] = [!next, all.length > 0];
    const open = runs.findLast(({ status }) => !hasEnded(status));
    setRunning(Boolean(open));
    await gates.show(open ? (await get(runPath(open.id, "gates"))).gates : []);
  }
  refreshNow = await poll(signal, refresh);
  keepToEnd([log, gates.element], signal);
  return [more, log, nothing, gates.element, composer];
}

const scrollToEnd = () => scrollTo(0, document.documentElement.scrollHeight);

/** @type {(growing: Element[], signal: AbortSignal) => void} Unless the person has scrolled up to read. */
function keepToEnd(growing, signal) {
  let height = 0;
  const observer = new ResizeObserver(() => {
    if (scrollY + innerHeight >= height - 40) scrollToEnd();
    height = document.documentElement.scrollHeight;
  });
  for (const element of growing) observer.observe(element);
  signal.addEventListener("abort", () => observer.disconnect());
}
