// Signing in: by a token, by the link that the server logs, or through the issuer.

import { get, post, Refusal, request } from "./api.js";
import { h } from "./dom.js";
import { attempts, button, form, labelled, submit } from "./parts.js";
import { endSessionInAllTabs, saveSession, session, stored } from "./session.js";

/** @import { Me } from "./session.js" */

const FOR_STAFF = "These pages are for the staff, and you have signed in as a user.";

/** @type {(token: string) => Promise<Me>} */
export const whoIs = async (token) => (await request("me", {}, {}, token)).json();

/** Takes a credential out of the address, so that no bookmark or copied link has it. */
export function takeCredential() {
  const [, kind, written] = /^#(token|link)=(.*)/.exec(location.hash) ?? [];
  // A gate's link signs nobody in. It stays with its entry in the tab's history, so that a reload keeps it.
  if (kind === "link") history.replaceState({ link: written }, "", "#/link");
  if (kind !== "token") return;
  history.replaceState(null, "", "#/");
  const token = new URLSearchParams(`token=${written.replaceAll("+", "%2B")}`).get("token") ?? "";
  if (token !== stored("token")) saveSession(token, "");
}

/** Returns whether anybody is signed in. */
export async function identify() {
  if (sessionStorage.getItem("sign-in")) await finishAtIssuer();
  const token = stored("token");
  if (!token) return false;
  if (token !== session.token) {
    const me = await whoIs(token);
    if (me.role === "user") throw new Refusal(403, FOR_STAFF);
    Object.assign(session, me, { token, name: me.name ?? stored("name") });
  }
  return session.name !== "";
}

export async function signOut() {
  // A server that cannot be reached must not keep anybody signed in here.
  const ended = request("session", {}, { method: "DELETE" }).catch(() => {});
  endSessionInAllTabs();
  await ended;
}

async function beginAtIssuer() {
  const { url, ...begun } = await post("sign-in", { redirect_uri: location.origin + location.pathname });
  sessionStorage.setItem("sign-in", JSON.stringify({ ...begun, place: location.hash }));
  location.assign(url);
}

async function finishAtIssuer() {
  const { state, challenge, place } = JSON.parse(sessionStorage.getItem("sign-in") ?? "{}");
  const answer = new URLSearchParams(location.search);
  sessionStorage.removeItem("sign-in");
  // They have come back without finishing.
  if (!answer.has("state")) return;
  history.replaceState(null, "", location.pathname + place);
  if (answer.get("state") !== state) throw new Refusal(403, "That sign-in was not begun in this tab.");
  const fault = answer.get("error_description") ?? answer.get("error");
  if (fault) throw new Refusal(403, `You were not signed in: ${fault}`);
  const { token } = await post("session", { code: answer.get("code"), iss: answer.get("iss"), challenge });
  saveSession(token, "");
}

/** @param {string} notice Why they are here again. */
export async function signInPage(notice) {
  const { oidc } = await get("sign-in");
  const { problem, attempt } = attempts();
  return h(
    "div",
    "card sign-in stack",
    h("div", "name", h("img", { src: "ui/icon.svg", alt: true, width: 32, height: 32 }), h("h1", {}, "Sign in")),
    notice && h("p", { class: "notice waiting", role: "alert" }, notice),
    oidc && button("Sign in with your organisation", () => attempt(beginAtIssuer), "primary"),
    problem,
    oidc
      ? h("details", { class: "options", open: stored("token") !== "" }, h("summary", {}, "Use a token"), tokenForm())
      : tokenForm(),
  );
}

function tokenForm() {
  const token = h("input", { required: true, type: "password", autocomplete: "current-password" });
  const name = h("input", { maxlength: 200, autocomplete: "username" });
  const stay = h("input", { type: "checkbox" });
  token.value = stored("token");
  (token.value ? name : token).classList.add("first");
  async function send() {
    const me = await whoIs(token.value.trim()).catch((error) => {
      throw error instanceof Refusal && error.status === 401 ? new Error("That token is not valid here.") : error;
    });
    if (me.role === "user") throw new Error(FOR_STAFF);
    if (me.name === null && !name.value.trim()) throw new Error("This token is the server's own, so give your name.");
    saveSession(token.value.trim(), me.name ?? name.value.trim(), stay.checked);
    dispatchEvent(new Event("session"));
  }
  const fields = [
    labelled("Token", token, "Your own, or the server's STEPKEEP_TOKEN."),
    labelled("Your name", name, "Needed only with the server's own. It goes on record with your decisions."),
    h("label", "check", stay, "Stay signed in on this device"),
  ];
  return form(send, fields, submit("Sign in"));
}
