// A run's flow as the server draws it, lit by what each step is doing.

import { request, runPath } from "./api.js";
import { h } from "./dom.js";
import { count } from "./format.js";
import { statusOf } from "./journal.js";

/** @import { Journal } from "./journal.js" */

/** @param {string} id @param {Journal} journal @param {(step: string) => void} onChosen */
export async function graph(id, journal, onChosen) {
  // The server escapes the names in it, and the content security policy would stop a script.
  const text = await (await request(runPath(id, "graph"))).text();
  const svg = new DOMParser().parseFromString(text, "image/svg+xml").documentElement;
  svg.setAttribute("role", "img");
  svg.setAttribute("aria-label", "The flow's graph. The timeline has the same facts.");
  // A wide graph shrinks only while it stays legible, and then scrolls.
  svg.style.minWidth = `${Number(svg.getAttribute("width")) * 0.75}px`;
  const steps = [...svg.querySelectorAll("g.step")].map((node) => {
    const name = () => journal.start?.graph[Number(node.getAttribute("data-step"))].name;
    node.addEventListener("click", () => onChosen(name()));
    return { node, name, tip: node.appendChild(document.createElementNS(svg.namespaceURI, "title")) };
  });

  function draw() {
    const outermost = journal.all().filter((row) => row.step !== row.parent?.step);
    const visits = Map.groupBy(outermost, (row) => row.step);
    for (const { node, name, tip } of steps) {
      const all = (visits.get(name()) ?? []).map(statusOf);
      const status = ["running", "waiting"].find((live) => all.includes(live)) ?? all.at(-1) ?? "unvisited";
      node.setAttribute("class", `step ${status}`);
      tip.textContent = `${status}, ${count(all.length, "visit")}`;
    }
  }
  const key = ["running", "waiting", "completed", "failed"].map((status) => h("span", status, h("i", "dot"), status));
  return { element: h("div", "card graph", h("div", "picture", svg), h("div", "key", key)), draw };
}
