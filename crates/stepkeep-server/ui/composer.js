// Writing a message in a chat. It starts a turn, or is added to the one that is under way.

import { get, hasEnded, postWithFiles, Refusal, runPath } from "./api.js";
import { filePicker } from "./attachments.js";
import { h } from "./dom.js";
import { dropDraft } from "./drafts.js";
import { clearPending, once, pendingId } from "./once.js";
import { button, form, submit } from "./parts.js";
import { session } from "./session.js";

/** @import { Summary } from "./api.js" */

/** @param {string} flow @param {string} topic @param {string} key */
export function composerFor(flow, topic, key) {
  const box = h("textarea", { rows: 1, required: true, "aria-label": "Message", placeholder: `Write to ${flow}` });
  const picker = filePicker();
  /** @type {{message: string, files: File[]}} What is being sent. */
  let sent = { message: "", files: [] };
  let isInterruption = false;

  function clear() {
    // What was typed meanwhile begins the next message.
    if (box.value.startsWith(sent.message)) box.value = box.value.slice(sent.message.length);
    picker.drop(sent.files);
    if (box.value === "") dropDraft(key);
    sent = { message: "", files: [] };
  }

  /** Whether the turn has taken it. @param {string} run @param {boolean} interrupt */
  async function steer(run, interrupt) {
    const fields = { message: sent.message, interrupt, by: session.name };
    try {
      await once(`${key} steering`, (id) =>
        postWithFiles(runPath(run, "messages"), fields, sent.files, { "idempotency-key": id }),
      );
      return true;
    } catch (error) {
      if (error instanceof Refusal && error.status === 409 && hasEnded((await get(runPath(run))).status)) return false;
      throw error;
    }
  }

  async function send() {
    const [user, interrupt] = [session.name, isInterruption];
    /** @type {{runs: Summary[]}} */
    const { runs } = await get("summaries", { user, queued_on: topic });
    if (box.value === "") return;
    sent = { message: box.value, files: picker.files() };
    const open = runs.findLast(({ id }) => id !== pendingId(key));
    if (!open || !(await steer(open.id, interrupt))) {
      await once(key, (id) =>
        postWithFiles("runs", { id, flow, user, topic, input: { message: sent.message } }, sent.files),
      );
    }
    clear();
    element.dispatchEvent(new Event("sent"));
  }

  function sendAsInterruption() {
    isInterruption = true;
    element.requestSubmit();
    isInterruption = false;
  }
  const interrupt = button("Interrupt", sendAsInterruption);
  Object.assign(interrupt, { hidden: true, title: "Stops the agent, and has it read this at once" });
  const element = form(send, picker.element, h("div", "composer", box, picker.button, interrupt, submit("Send")));

  // The answer to a message was lost, and its turn is now on the page.
  box.addEventListener("arrived", () => {
    clearPending(key);
    clear();
    element.querySelector("[role=alert]")?.replaceChildren();
  });
  box.addEventListener("paste", (event) => picker.add(event.clipboardData?.files ?? []));
  box.addEventListener("keydown", (event) => {
    // A touch keyboard has no Shift+Enter for a new line.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    element.requestSubmit();
  });
  return { element, box, setRunning: (/** @type {boolean} */ isRunning) => (interrupt.hidden = !isRunning) };
}
