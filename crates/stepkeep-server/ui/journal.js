// Folds a run's events into a tree: visits hold calls and decisions, and a child run's call holds its visits.

/** @import { Entry, Failure } from "./api.js" */

/**
 * @typedef {object} Row
 * @property {string} kind `visit`, `decision`, `remark`, `steering`, `partial`, or an effect's kind
 * @property {string} title
 * @property {string} status `running`, `waiting`, `completed`, `failed`, `stopped`, or empty for a mere record
 * @property {Entry} first
 * @property {Entry} [last] The entry that ended it
 * @property {Row} [parent]
 * @property {Row[]} rows
 * @property {number} depth
 * @property {string} step Its place in the graph
 * @property {Failure[]} errors Of each try
 * @property {unknown} [sent] The request as a person or a hook changed it
 * @property {string} [text] Provisional
 * @property {Entry} [child] The start of its child run
 */

/** @type {Record<string, string>} */
const VERBS = { approve: "approved", reject: "rejected", answer: "answered" };

export class Journal {
  seq = 0;
  hasEnded = false;
  /** @type {Entry | undefined} */
  start;
  /** @type {unknown} */
  output;
  /** @type {Row[]} */
  top = [];
  /** @type {Map<number | string, Row>} Visits by number, and effects by visit and key. */
  #rows = new Map();
  /** @type {Map<number, Row | undefined>} */
  #scopes = new Map();
  /** @type {Map<string, any>} */
  #gates = new Map();

  /** @param {Entry} entry */
  take(entry) {
    this.seq = entry.seq ?? this.seq;
    const [visit, effect] = [this.#rows.get(entry.visit), this.#effect(entry)];
    if (effect) this.#progress(effect, entry);
    switch (entry.type) {
      case "run_started":
        this.start = entry;
        return entry.past && this.#add(entry, "remark", `Forked from ${entry.past.run}`);
      case "run_recovered":
        return this.#add(entry, "remark", "Taken over after a crash");
      case "run_resumed":
        this.hasEnded = false;
        return this.#add(entry, "remark", "Resumed");
      case "run_upgraded":
        if (this.start) this.start = { ...this.start, graph: entry.graph };
        return this.#add(entry, "decision", `${entry.by} upgraded the run`);
      case "undo_waived":
        return this.#add(entry, "decision", `${entry.by} chose to undo nothing`);
      case "effect_dropped":
        return effect && end(effect, entry, "stopped");
      case "warning":
        return this.#add(entry, "remark", entry.message);
      case "run_cancelled":
      case "run_completed":
      case "run_failed":
        if (entry.type === "run_cancelled") this.#add(entry, "decision", `${entry.by} cancelled the run`);
        [this.hasEnded, this.output] = [true, entry.output];
        return stop(this.top);
      case "child_started":
        if (effect) effect.child = entry;
        return this.#scopes.set(entry.scope, effect);
      case "child_upgraded":
        return Object.assign(this.#scopes.get(entry.scope)?.child ?? {}, { graph: entry.graph });
      case "visit_started":
        return this.#visit(entry);
      case "visit_retried":
        return visit?.errors.push(entry.error);
      case "visit_finished":
        return visit && end(visit, entry, "completed");
      case "visit_failed":
        return visit && end(visit, entry, "failed");
      case "visit_withdrawn":
        return visit && end(visit, entry, "stopped");
      case "effect_requested":
        return ["note", "history", "timeout", "steering"].includes(entry.kind) || this.#request(entry, visit);
      case "gate_opened":
        this.#gates.set(entry.gate.id, entry.gate);
        return reopen(this.#effect(entry.gate.effect), "waiting");
      case "gate_voted":
      case "gate_decided":
        return this.#decide(entry);
      case "steering_received":
        return this.#add(entry, "steering", `${entry.by} ${entry.interrupt ? "interrupted" : "added"}: ${entry.text}`);
      case "line_added":
        return (
          entry.line.type === "stopped" && this.#add(entry, "partial", "Stopped in the middle of an answer", visit)
        );
      case "signal_received":
        return this.#add(entry, "decision", `${entry.by} sent the event ${entry.event}`);
    }
  }

  /** Every row, each before those that it holds. */
  all() {
    /** @type {Row[]} */
    const found = [];
    /** @param {Row} row */
    const walk = (row) => {
      found.push(row);
      row.rows.forEach(walk);
    };
    this.top.forEach(walk);
    return found;
  }

  /** By their steps in the run's own graph. */
  outermost() {
    const rows = this.all().filter((row) => row.step !== row.parent?.step);
    return Map.groupBy(rows, (row) => row.step);
  }

  /** @param {Failure | null} error The row where a run's failure began: the first of the deepest that have it. */
  failedRow(error) {
    if (!error) return undefined;
    const failed = this.all().filter((row) => row.status === "failed");
    const same = failed.filter((row) => row.last?.error && error.message.includes(row.last.error.message));
    const last = (same.length > 0 ? same : failed)
      .toSorted((a, b) => a.depth - b.depth || b.first.seq - a.first.seq)
      .at(-1);
    // A step that fails its run by a rule has itself completed.
    return last ?? this.top.findLast((row) => row.title === error.step);
  }

  /** @param {Record<string, any> | undefined} id */
  #effect(id) {
    return id?.key === undefined ? undefined : this.#rows.get(`${id.visit} ${id.key}`);
  }

  /** @param {Entry} first @param {string} kind @param {string} title @param {Row} [parent] */
  #add(first, kind, title, parent, status = "") {
    const [depth, step] = parent ? [parent.depth + 1, parent.step] : [0, ""];
    /** @type {Row} */
    const row = { kind, title, status, first, parent, depth, step, rows: [], errors: [] };
    (parent?.rows ?? this.top).push(row);
    return row;
  }

  /** @param {Entry} entry */
  #visit(entry) {
    const row = this.#add(entry, "visit", entry.step, this.#scopes.get(entry.scope), "running");
    this.#rows.set(entry.visit, row);
    // A team's role answers another in a child run, as `team.role`, and has its own place in the graph.
    const team = `${this.start?.flow}.`;
    if (!row.parent) row.step = entry.step;
    else if (entry.step.startsWith(team)) row.step = entry.step.slice(team.length);
  }

  /** @param {Entry} entry @param {Row | undefined} visit */
  #request(entry, visit) {
    const role = visit ? undefined : /^(undo|verify|remind)\./.exec(entry.key)?.[1];
    const name = entry.name ?? entry.request?.prompt ?? "";
    const row = this.#add(entry, entry.kind, role ? [role, name].filter(Boolean).join(": ") : name, visit);
    this.#rows.set(`${entry.visit} ${entry.key}`, row);
    reopen(row, entry.kind === "child" ? "running" : "waiting");
  }

  /** @param {Row} row @param {Entry} entry */
  #progress(row, entry) {
    if (entry.type === "text") {
      // Text can come just after the entry that has the whole of it.
      if (row.status === "running") row.text = (row.text ?? "") + entry.text;
      return;
    }
    row.text = "";
    if (entry.type === "effect_rewritten") row.sent = entry.request;
    if (entry.type === "effect_started") reopen(row, "running");
    if (entry.type === "effect_finished") end(row, entry, "completed");
    if (entry.type === "effect_failed") end(row, entry, "failed");
    if (entry.type === "effect_retried") {
      row.errors.push(entry.error);
      row.status = "waiting";
    }
  }

  /** @param {Entry} entry */
  #decide(entry) {
    const gate = this.#gates.get(entry.gate);
    const [call, verb] = [this.#effect(gate.effect), VERBS[entry.decision]];
    const subject = `${call?.kind === "tool" ? call.title : gate.step}${entry.args ? ", with edits" : ""}`;
    /** @type {Record<string, string>} */
    const own = {
      "in_doubt approve": `had ${subject} sent again`,
      "in_doubt reject": `said that ${subject} did not happen`,
      "in_doubt answer": `said that ${subject} happened`,
      "undo approve": `had the call in ${subject} undone`,
      "undo reject": `left the call in ${subject} as it is`,
      "undo answer": `undid the call in ${subject} by hand`,
      "budget approve": "granted more budget",
      "budget reject": "refused more budget",
    };
    const did = own[`${gate.kind} ${entry.decision}`] ?? `${verb} ${subject}`;
    if (call && entry.args) call.sent = entry.args;
    const title = verb ? `${entry.by} ${did}` : `The deadline passed for ${subject}`;
    this.#add({ ...entry, prompt: gate.prompt }, "decision", title, call?.parent);
  }
}

/**
 * A resumed run takes up its failed visits with no new start, so any work in one opens it again.
 * @type {(row: Row | undefined, status: string) => void}
 */
function reopen(row, status) {
  if (!row) return;
  Object.assign(row, { status, last: undefined });
  reopen(row.parent, "running");
}

/** @type {(row: Row, entry: Entry, status: string) => void} */
function end(row, entry, status) {
  Object.assign(row, { status, last: entry });
  if (entry.error) row.errors.push(entry.error);
  stop(row.rows);
}

/** @param {Row[]} rows */
function stop(rows) {
  for (const row of rows.filter(({ status }) => status === "running" || status === "waiting")) {
    Object.assign(row, { status: "stopped", text: "" });
    stop(row.rows);
  }
}

/**
 * A row waits when all that is unfinished in it does.
 * @type {(row: Row) => string}
 */
export function statusOf(row) {
  if (row.status !== "running") return row.status;
  const inside = new Set(row.rows.map(statusOf));
  return inside.has("waiting") && !inside.has("running") ? "waiting" : "running";
}
