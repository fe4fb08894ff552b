// The customer's chat. It calls Stepkeep's server itself, with a token that opens only this customer's runs.

const TOPIC = "support";
const RETRY_MS = 2000;
const WITH_STAFF = "A member of our staff is looking at this. You can come back later.";

const customer = new URLSearchParams(location.search).get("customer") ?? "hiker";
const signedIn = await fetch(`/api/sign-in/${encodeURIComponent(customer)}`, { method: "POST" });
/** @type {{session: string, server: string, token: string}} */
const { session, server, token } = await signedIn.json();

const log = /** @type {HTMLElement} */ (document.querySelector("#log"));
const status = /** @type {HTMLElement} */ (document.querySelector("#status"));
const erase = /** @type {HTMLElement} */ (document.querySelector("#erase"));
const form = document.forms[0];

/** The id of the run that is answering, if there is one. */
let running = "";
let isWithStaff = false;

/** @param {string} path @param {object} [body] @param {AbortSignal} [signal] */
async function request(path, body, signal) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const response = await fetch(server + path, {
    method: body ? "POST" : "GET",
    headers,
    body: JSON.stringify(body),
    signal,
  });
  // The token has expired, and loading the page gets another.
  if (response.status === 401) location.reload();
  return response;
}

/** @param {string} path */
async function read(path) {
  return (await request(path)).json();
}

/** @param {string} text @param {boolean} isCustomers */
function bubble(text, isCustomers) {
  return Object.assign(document.createElement("p"), { textContent: text, className: isCustomers ? "customer" : "" });
}

async function showConversation() {
  const { conversations } = await read(`/v1/conversations?topic=${TOPIC}`);
  /** @type {{from: string, text: string, run: string, partial?: boolean}[]} */
  const messages = conversations[0]?.messages ?? [];
  log.replaceChildren();
  for (const { from, text, run, partial } of messages) {
    // The stream shows the answer that is under way, even if it is stored by now.
    const isStreamed = run === running && from !== customer && !partial;
    if (!isStreamed) log.append(bubble(partial ? `${text}…` : text, from === customer));
  }
}

/** @param {string} run @returns {AsyncGenerator<{type: string, text: string, status: string}>} */
async function* watch(run) {
  const response = await request(`/v1/runs/${run}/watch`);
  let rest = "";
  for await (const chunk of response.body?.pipeThrough(new TextDecoderStream()) ?? []) {
    const lines = (rest + chunk).split("\n");
    rest = lines.pop() ?? "";
    yield* lines.filter((line) => line.startsWith("data:")).map((line) => JSON.parse(line.slice(5)));
  }
}

/** A customer sees no gate of the staff's, only that the run waits. @param {string} run @param {AbortSignal} signal */
async function showIfWaiting(run, signal) {
  const response = await request(`/v1/runs/${run}?wait=300`, undefined, signal);
  isWithStaff = (await response.json()).status === "waiting";
  if (isWithStaff) status.textContent = WITH_STAFF;
}

/** @param {string} run */
async function showTurn(run) {
  const answer = bubble("", false);
  let betweenCalls = new AbortController();
  for await (const event of watch(run)) {
    if (event.type === "call_started") {
      betweenCalls.abort();
      isWithStaff = false;
      answer.textContent = status.textContent = "";
      await showConversation();
    } else if (event.type === "text") {
      answer.append(event.text);
      log.append(answer);
    } else if (event.type === "call_ended") {
      betweenCalls = new AbortController();
      showIfWaiting(run, betweenCalls.signal).catch(() => {});
    } else if (event.type === "ended") {
      running = "";
      status.textContent = event.status === "failed" ? "That went wrong. Please try again." : "";
      await showConversation();
    }
  }
}

/** The run goes on without the page, so after a cut connection it is only watched again. @param {string} run */
async function follow(run) {
  running = run;
  while (running === run) {
    await showTurn(run).catch(() => (status.textContent = "Reconnecting…"));
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
}

/** @param {string} message */
async function send(message) {
  if (running) {
    // An interruption would withdraw a refund that waits for staff.
    const steered = await request(`/v1/runs/${running}/messages`, { message, interrupt: !isWithStaff });
    if (steered.status !== 409) return steered;
  }
  const started = await request("/v1/runs", { flow: "support", topic: TOPIC, input: { message } });
  if (started.ok) void follow((await started.json()).id);
  return started;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  const response = await send(form.message.value).catch(() => null);
  if (response?.ok) form.reset();
  else status.textContent = "That was not sent. Please try again.";
});

erase.addEventListener("click", async () => {
  const headers = { Authorization: `Bearer ${session}` };
  const response = await fetch("/api/support-data", { method: "DELETE", headers });
  if (response.ok) location.reload();
  else status.textContent = "Your data was not deleted. Please try again.";
});

await showConversation();
const { runs } = await read(`/v1/runs?queued_on=${TOPIC}`);
if (runs.length > 0) await follow(runs[0].id);
