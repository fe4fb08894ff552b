// What an operator can do to a run. Each asks first.

import { post, runPath } from "./api.js";
import { h } from "./dom.js";
import { once } from "./once.js";
import { ask, labelled, named, runAddress, select } from "./parts.js";
import { session } from "./session.js";

/** @type {(id: string, onEnded: () => void) => void} */
export function askToCancel(id, onEnded) {
  const send = () => post(runPath(id, "cancel"), { by: session.name }).then(onEnded);
  const about = h("p", {}, "Its tools are stopped. Calls that have an undo are undone, and the others stand.");
  ask("Cancel this run?", "Cancel it", send, about);
}

/** @type {(id: string, steps: string[]) => void} */
export function askToFork(id, steps) {
  const from = select([["", "Only what has changed"], ...named(steps)]);
  async function send() {
    const fork = await once(`fork ${id}`, (own) =>
      post(runPath(id, "fork"), { id: own, from: from.value || undefined }),
    );
    location.hash = runAddress(fork.id);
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

/** @type {(id: string, onUpgraded: () => void) => Promise<void>} */
export async function askToUpgrade(id, onUpgraded) {
  /** @param {boolean} isDryRun @returns {Promise<string[]>} */
  async function upgrade(isDryRun) {
    const { refused, changes } = await post("upgrades", { runs: [id], dry_run: isDryRun, by: session.name });
    if (refused.length > 0) throw new Error(`It cannot be upgraded: ${refused[0].reason}`);
    return changes[id];
  }
  const changes = (await upgrade(true)).map((change) => h("li", {}, change));
  const about = h("p", {}, "The run moves to its flow as that now is, and repeats nothing that it has done.");
  ask("Upgrade this run?", "Upgrade it", () => upgrade(false).then(onUpgraded), about, h("ul", {}, changes));
}
