// Chooses the page that the address names.

import { SESSION_ENDED, get, Refusal } from "./api.js";
import { chatPage } from "./chat.js";
import { comparePage } from "./compare.js";
import { fill, find, h } from "./dom.js";
import { inboxPage, markInbox } from "./inbox.js";
import { isExact } from "./json.js";
import { linkPage } from "./link.js";
import { poll } from "./live.js";
import { button, reason } from "./parts.js";
import { runPage } from "./run.js";
import { runsPage } from "./runs.js";
import { endSession, mayOperate, session } from "./session.js";
import { identify, signInPage, signOut, takeCredential } from "./signin.js";
import { startPage } from "./start.js";
import { usagePage } from "./usage.js";
import { workersPage } from "./workers.js";

/**
 * Draws `#/SECTION/NAME?QUERY`. The signal comes when the person leaves.
 * @typedef {(place: {name: string, query: URLSearchParams, signal: AbortSignal}) => Promise<HTMLElement>} Page
 */

/** @type {Map<string, Page>} */
const PAGES = new Map([
  ["", inboxPage],
  ["runs", (place) => (place.name ? runPage(place) : runsPage(place))],
  ["compare", comparePage],
  ["usage", usagePage],
  ["start", startPage],
  ["chat", chatPage],
  ["workers", workersPage],
]);

const main = find("main");
let leaving = new AbortController();

/** @param {AbortSignal} signal @param {string} notice For the sign-in page. */
async function open(signal, notice) {
  if (!isExact) throw new Error("This browser is too old to keep long numbers exact. Please update it.");
  if (history.state?.link) return linkPage(history.state.link, signal);
  try {
    if (!(await identify())) return signInPage(notice);
  } catch (error) {
    if (!(error instanceof Refusal) || ![401, 403].includes(error.status)) throw error;
    // This routes again.
    endSession(error.status === 401 ? SESSION_ENDED : error.message);
    throw error;
  }
  const [, section = "", name = "", query] = /^#\/([^/?]*)\/?([^?]*)(.*)/.exec(location.hash) ?? [];
  for (const link of find("nav").querySelectorAll("a")) link.ariaCurrent = link.hash === `#/${section}` ? "page" : null;
  const page = PAGES.get(section);
  if (!page) throw new Error("There is no such page.");
  if (section) {
    const peek = async () => markInbox((await get("gates", { limit: 1 })).gates.length > 0);
    // The page itself reports a server that does not answer.
    poll(signal, peek, 10_000).catch(() => {});
  }
  return page({ name: decodeURIComponent(name), query: new URLSearchParams(query), signal });
}

/** @param {unknown} error */
function failure(error) {
  const again = h(
    "div",
    "buttons",
    button("Try again", () => route()),
  );
  return h("div", "narrow stack", h("h1", {}, "This cannot be shown"), h("p", "notice failed", reason(error)), again);
}

async function route(notice = "") {
  leaving.abort();
  leaving = new AbortController();
  const { signal } = leaving;
  takeCredential();
  main.ariaBusy = "true";
  const page = await open(signal, notice).catch(failure);
  if (signal.aborted) return;
  drawHeader();
  // A filter keeps its focus through the change that it makes.
  const focused = main.contains(document.activeElement) && document.activeElement?.id;
  fill(find("#trouble"));
  fill(main, page);
  main.ariaBusy = null;
  document.title = `${page.querySelector("h1")?.textContent} · Stepkeep`;
  scrollTo(0, 0);
  const wanted = /** @type {HTMLElement | null} */ (page.querySelector(focused ? `#${focused}` : ".first"));
  (wanted ?? main).focus({ preventScroll: true });
  if (wanted instanceof HTMLInputElement && wanted.selectionStart !== null) wanted.selectionStart = wanted.value.length;
}

function drawHeader() {
  find("header").hidden = !session.name || Boolean(history.state?.link);
  find("#name").textContent = session.name;
  find("#name").title = [session.role, ...session.groups].join(", ");
  for (const link of find("nav").querySelectorAll("a")) link.hidden = link.matches(".operates") && !mayOperate();
}

find("#sign-out").addEventListener("click", signOut);
addEventListener("hashchange", () => route());
addEventListener("session", (event) => route(event instanceof CustomEvent ? event.detail : ""));
route();
