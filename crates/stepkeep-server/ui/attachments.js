// Images and PDFs: showing those of a run, and choosing some to send.

import { request, runPath } from "./api.js";
import { fill, h } from "./dom.js";
import { isObject } from "./json.js";
import { button, reason, revealed } from "./parts.js";

/** @typedef {{$attachment: string, name: string, media_type: string, size: number, pages?: number}} Attachment */

const TYPES = ["image/png", "image/jpeg", "image/gif", "image/webp", "application/pdf"];

/** In bytes: the server's limit. */
const MAX_FILE = 20 * 2 ** 20;

/** @param {any} value @returns {value is Attachment} */
export function isAttachment(value) {
  return typeof value?.$attachment === "string";
}

/** @type {(value: any) => Attachment[]} At any depth. */
export function attachmentsIn(value) {
  if (isAttachment(value)) return [value];
  return isObject(value) || Array.isArray(value) ? Object.values(value).flatMap(attachmentsIn) : [];
}

/** @param {{name?: string, size?: number, pages?: number}} attachment */
export function describe({ name, size, pages }) {
  const length = pages && `${pages} ${pages === 1 ? "page" : "pages"}`;
  return [name ?? "attachment", length, size && `${Math.ceil(size / 1024)} KB`].filter(Boolean).join(" · ");
}

/** @type {Map<string, Promise<string>>} A page is redrawn often, and an attachment never changes. */
const fetched = new Map();

/**
 * An `img` cannot send the token, so the page fetches the bytes itself.
 * @type {(run: string, attachment: Attachment) => Promise<string>}
 */
function addressOf(run, { $attachment: id }) {
  const path = runPath(run, "attachments", id);
  const address = fetched.get(path) ?? request(path).then(async (answer) => URL.createObjectURL(await answer.blob()));
  fetched.set(path, address);
  address.catch(() => fetched.delete(path));
  return address;
}

/** @type {(run: string, attachments: Attachment[] | undefined) => HTMLElement | false} */
export function gallery(run, attachments = []) {
  const items = attachments.map((attachment) => h("li", {}, shown(run, attachment)));
  return items.length > 0 && h("ul", "attachments", items);
}

/** @type {(run: string, attachment: Attachment) => HTMLElement} */
function shown(run, attachment) {
  const caption = h("span", {}, revealed(describe(attachment)));
  const isImage = String(attachment.media_type).startsWith("image/");
  const image = isImage && h("img");
  // The link's own text names it.
  if (image) image.alt = "";
  const link = h("a", isImage ? { target: "_blank" } : { download: attachment.name }, image, caption);
  addressOf(run, attachment).then(
    (address) => {
      link.href = address;
      if (image) image.src = address;
    },
    (error) => fill(link, caption, h("span", "muted", ` It cannot be shown: ${reason(error)}`)),
  );
  return link;
}

/** A button that chooses files, and the list of those chosen. */
export function filePicker() {
  /** @type {File[]} */
  let files = [];
  const input = h("input", { type: "file", multiple: true, hidden: true, accept: TYPES.join() });
  const [list, fault] = [h("ul", "attachments"), h("p", { class: "muted", role: "status" })];
  /** @param {File[]} chosen */
  function set(chosen) {
    files = chosen;
    const remove = (/** @type {File} */ file) =>
      button("Remove", () => set(files.filter((other) => other !== file)), "quiet");
    fill(
      list,
      files.map((file) => h("li", {}, revealed(describe(file)), remove(file))),
    );
  }
  /** @param {Iterable<File>} more */
  function add(more) {
    const { fit = [], large = [] } = Object.groupBy(more, ({ size }) => (size > MAX_FILE ? "large" : "fit"));
    fill(
      fault,
      large.map(({ name }) => `${name} passes the limit of 20 MiB. `),
    );
    set([...files, ...fit]);
  }
  input.addEventListener("change", () => {
    add(input.files ?? []);
    input.value = "";
  });
  return {
    button: button("Attach", () => input.click(), "quiet"),
    element: h("div", {}, input, list, fault),
    add,
    files: () => files,
    /** @param {File[]} sent */
    drop: (sent) => set(files.filter((file) => !sent.includes(file))),
  };
}
