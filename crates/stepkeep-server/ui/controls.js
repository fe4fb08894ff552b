// A gate's buttons, and the forms behind them.

import { fill, h } from "./dom.js";
import { attempts, button, form, submit } from "./parts.js";

/** @import { Choice } from "./choices.js" */

/**
 * @param {Choice[]} all
 * @param {boolean} isInDoubt No choice is then highlighted, since the person must first find out what happened.
 * @param {(choice: Choice, value?: unknown) => Promise<unknown>} send
 */
export function controls(all, isInDoubt, send) {
  const { problem, attempt } = attempts();
  const holder = h("div", { tabindex: "-1" });
  // Forms are kept, so that a look at another choice loses nothing.
  /** @type {Map<Choice, {element: HTMLElement, editor?: import("./editor.js").Editor}>} */
  const forms = new Map();
  // Where a value is what is wanted, its form is open from the start.
  const initial = all[0]?.edit && !isInDoubt ? all[0] : undefined;
  /** The choice whose form holds something that a plain approval would drop. */
  const edited = () => all.find((choice) => choice.is !== "reject" && forms.get(choice)?.editor?.isChanged());

  /** @type {(choice: Choice) => HTMLElement} */
  function offer(choice) {
    function take() {
      const edit = edited();
      if (choice.edit || choice.warning) show(choice, true);
      else if (edit) askAboutEdit(choice, edit);
      else attempt(() => send(choice));
    }
    return button(choice.label, take, choice === all[0] && !isInDoubt ? "primary" : "");
  }

  /** @type {(approve: Choice, edit: Choice) => void} */
  function askAboutEdit(approve, edit) {
    const buttons = [
      button("Back to my edit", () => show(edit, true), "primary"),
      button("Approve without it", () => attempt(() => send(approve))),
    ];
    const warning = h(
      "p",
      { class: "notice waiting", role: "alert" },
      "You have typed something, and this would not use your edit.",
    );
    fill(holder, h("div", "stack", warning, h("div", "buttons", buttons)));
    holder.focus();
  }

  /** @param {Choice} choice */
  function formOf(choice) {
    const editor = choice.edit?.();
    const others = choice === initial ? all.slice(1).map(offer) : button("Back", () => show(initial, true));
    const buttons = h("div", "buttons", submit(choice.confirm ?? choice.label), others);
    const sendIt = () => (editor ? editor.submit((value) => send(choice, value)) : send(choice));
    return {
      editor,
      element: form(sendIt, choice.warning && h("p", "notice waiting", choice.warning), editor?.element, buttons),
    };
  }

  /** @type {(choice: Choice | undefined, takeFocus: boolean) => void} */
  function show(choice, takeFocus) {
    if (choice && !forms.has(choice)) forms.set(choice, formOf(choice));
    fill(holder, choice ? forms.get(choice)?.element : h("div", "buttons", all.map(offer)));
    // Not on a button, where a second Enter would approve.
    const field = /** @type {HTMLElement | null} */ (holder.querySelector("input, textarea, select"));
    if (takeFocus) (field ?? holder).focus();
  }
  show(initial, false);
  return { element: h("fieldset", "controls stack", holder, problem), hasEdit: () => edited() !== undefined };
}
