// The one gate that a signed link opens.

import { get, Refusal, runPath, wasRefused } from "./api.js";
import { fill, h } from "./dom.js";
import { gateList } from "./gates.js";
import { poll } from "./live.js";
import { session } from "./session.js";
import { whoIs } from "./signin.js";

/** @type {(token: string, signal: AbortSignal) => Promise<HTMLElement>} */
export async function linkPage(token, signal) {
  const me = await whoIs(token).catch((error) => {
    const isSpent = error instanceof Refusal && error.status === 401;
    throw isSpent ? new Error("This link has expired, or has been withdrawn. Ask for a new one.") : error;
  });
  Object.assign(session, me, { token });
  const path = runPath(me.link?.run ?? "", "gates", me.link?.gate ?? "");
  const [list, notice] = [gateList(signal, () => {}), h("p", { class: "notice", role: "status" })];
  await poll(signal, async () => {
    const gate = await get(path).catch((error) => {
      if (!wasRefused(error)) throw error;
      // A card that is already shown says what became of its gate.
      if (list.cards.size === 0) fill(notice, `Nothing is left for you to decide: ${error.message}`);
    });
    await list.show(gate ? [gate] : []);
  });
  const about = h("p", "muted", `This link is for ${me.name}, and what you decide goes on record under that name.`);
  return h("div", "narrow stack", h("h1", {}, "Your decision"), about, list.element, notice);
}
