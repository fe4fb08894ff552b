// A run's flow as the server draws it, lit by what each step is doing.

import { request, runPath } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { statusOf } from "./journal.js";

/** @import { Row } from "./journal.js" */

/**
 * @param {string} id
 * @param {() => {steps?: {name: string}[], rows: Map<string, Row[]>}} progress The visits of each step.
 * @param {(step: string) => void} onChosen
 * @param {number} [scope] For a child run.
 */
export function graph(id, progress, onChosen, scope) {
  const picture = h("div", { class: "picture", tabindex: "0", role: "img" });
  picture.ariaLabel = "The flow's graph. The timeline has the same facts.";
  /** @param {Element} node */
  const place = (node) => Number(node.getAttribute("data-step"));

  async function load() {
    // The server escapes the names in it, and the content security policy would stop a script.
    const text = await (await request(runPath(id, "graph"), { scope })).text();
    const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
    // A wide graph shrinks only while it stays legible, and then scrolls.
    svg.style.minWidth = `${Number(svg.getAttribute("width")) * 0.75}px`;
    for (const node of svg.querySelectorAll("g.step")) {
      node.addEventListener("click", () => onChosen(progress().steps?.[place(node)].name ?? ""));
      node.append(document.createElementNS(svg.namespaceURI, "title"));
    }
    picture.replaceChildren(svg);
    draw();
  }

  function draw() {
    const { steps, rows } = progress();
    for (const node of picture.querySelectorAll("g.step")) {
      const all = (rows.get(steps?.[place(node)]?.name ?? "") ?? []).map(statusOf);
      const status = ["running", "waiting"].find((live) => all.includes(live)) ?? all.at(-1) ?? "unvisited";
      node.setAttribute("class", `step ${status}`);
      node.lastElementChild?.replaceChildren(`${status}, ${count(all.length, "visit")}`);
    }
  }
  const key = ["running", "waiting", "completed", "failed"].map((status) => h("span", status, h("i", "dot"), status));
  return { element: h("div", "card graph", picture, h("div", "key", key)), load, draw };
}
