// Forms that someone has typed in. They are kept whole while the person looks at other pages.

/** @type {Map<string, {element: HTMLElement}>} */
const drafts = new Map();

addEventListener("beforeunload", (event) => drafts.size > 0 && event.preventDefault());
addEventListener("session", () => drafts.clear());

/**
 * The kept one of this key, or else a new one, which is kept from its first keystroke.
 * @template {{element: HTMLElement}} Form
 * @param {string} key
 * @param {() => Form} make
 */
export function draft(key, make) {
  const kept = /** @type {Form | undefined} */ (drafts.get(key));
  if (kept) return kept;
  const form = make();
  form.element.addEventListener("input", (event) => {
    if (event.target instanceof Element && event.target.closest("form")) drafts.set(key, form);
  });
  return form;
}

export const allDrafts = () => [...drafts.values()];

/** @param {string} key */
export const dropDraft = (key) => drafts.delete(key);
