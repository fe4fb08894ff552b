// Keeping a page current, for as long as it is open and in view.

import { Refusal, request, runPath } from "./api.js";
import { find } from "./dom.js";
import { Journal } from "./journal.js";
import { parse } from "./json.js";
import { reason } from "./parts.js";

/** @import { Entry } from "./api.js" */

/** @param {number} ms */
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function inView() {
  while (document.hidden)
    await new Promise((wake) => document.addEventListener("visibilitychange", wake, { once: true }));
}

/**
 * Refreshes now, and then at an interval until the signal. The function that it returns brings the next one forward.
 * @type {(signal: AbortSignal, refresh: () => Promise<unknown>, every?: number) => Promise<() => void>}
 */
export async function poll(signal, refresh, every = 3000) {
  let woken = Promise.withResolvers();
  async function repeat() {
    for (;;) {
      await Promise.race([woken.promise, sleep(every)]);
      await inView();
      if (signal.aborted) return;
      woken = Promise.withResolvers();
      const began = performance.now();
      const trouble = await refresh().then(
        () => "",
        (error) => `This page may be out of date. ${reason(error)}`,
      );
      if (!signal.aborted && find("#trouble").textContent !== trouble) find("#trouble").textContent = trouble;
      // What is slow for the server to answer is asked for less often.
      await sleep(Math.min(100 + 2 * (performance.now() - began), 10_000));
    }
  }
  await refresh();
  repeat();
  return () => woken.resolve(null);
}

/**
 * Reads a run's events into its journal until it ends. `EventSource` cannot send the token, so this uses `fetch`.
 * @type {(id: string, journal: Journal, signal: AbortSignal, onEntries: (entries: Entry[]) => void) => Promise<void>}
 */
export async function follow(id, journal, signal, onEntries) {
  while (!signal.aborted) {
    await inView();
    // A browser has six connections for each server, so a tab that is out of view gives its own back.
    const hidden = new AbortController();
    document.addEventListener("visibilitychange", () => hidden.abort(), { signal: hidden.signal });
    try {
      const init = { signal: AbortSignal.any([signal, hidden.signal]) };
      const answer = await request(runPath(id, "events"), { after: journal.seq }, init);
      for await (const entries of batches(answer)) {
        entries.forEach((entry) => journal.take(entry));
        onEntries(entries);
      }
      if (journal.hasEnded) return;
    } catch (error) {
      if (error instanceof Refusal && error.status === 404) return;
    } finally {
      hidden.abort();
    }
    await sleep(1000);
  }
}

/** @param {string} id Reads all that a run's journal has now. */
export async function read(id, journal = new Journal()) {
  for await (const entries of batches(await request(runPath(id, "events"), { after: journal.seq, follow: "false" }))) {
    entries.forEach((entry) => journal.take(entry));
  }
  return journal;
}

/** @param {Response} answer The server writes each event's data on one line. */
async function* batches(answer) {
  const reader = answer.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; (chunk = (await reader?.read())?.value) !== undefined;) {
    const lines = chunk.split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    const entries = lines.filter((line) => line.startsWith("data:")).map((line) => parse(line.slice(5)));
    if (entries.length) yield entries;
  }
}

/**
 * However often the result is called, `draw` runs at most ten times a second.
 * @param {() => void} draw
 */
export function throttled(draw) {
  let timer = 0;
  return () => {
    timer ||= setTimeout(() => {
      timer = 0;
      draw();
    }, 100);
  };
}
