// What a gate asks, with all that a person needs to know in order to decide it.

import { gallery } from "./attachments.js";
import { KINDS } from "./choices.js";
import { h } from "./dom.js";
import { date } from "./format.js";
import { hides, pretty } from "./json.js";
import { captioned, figures, revealed } from "./parts.js";
import { difference, prepare, rich } from "./text.js";
import { asRequest, isBlank, readable } from "./values.js";

/** @import { Gate } from "./api.js" */

/** @param {Gate} gate It is drawn whole, so that nothing moves once it is on the page. */
export async function question(gate) {
  const [, help] = KINDS[gate.kind];
  const { old, new: latest } = gate.arguments ?? {};
  const isReplacement = typeof old === "string" && typeof latest === "string";
  // The arguments are shown in any case.
  const [change] = await Promise.all([
    isReplacement && difference(old, latest).catch(() => null),
    prepare(gate.prompt),
    prepare(gate.reason),
  ]);
  const wasSent = ["in_doubt", "undo"].includes(gate.kind);
  return h(
    "div",
    "stack",
    h("div", "prompt", rich(gate.prompt), gate.description && h("p", "muted", revealed(gate.description))),
    help && h("p", "muted", help),
    !isBlank(gate.input) && captioned("The request", readable(asRequest(gate.input))),
    gate.attachments.length > 0 && captioned("Attachments", gallery(gate.run, gate.attachments) || ""),
    gate.reason && captioned("The agent's reason", rich(gate.reason)),
    change && captioned("The change", change),
    gate.arguments !== null &&
      captioned(
        wasSent ? "What was sent" : "What will be sent",
        readable(gate.arguments, gate.kind === "approval" ? gate.schema : null),
      ),
    gate.sent_at && figures({ Sent: date(gate.sent_at), "Idempotency key": gate.idempotency_key }),
    gate.found !== null && captioned("What was found", readable(gate.found)),
    hides(gate.prompt + pretty(gate.arguments)) &&
      h("p", "muted", "The marked escapes stand for invisible characters."),
  );
}
