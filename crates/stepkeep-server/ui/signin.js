// Signing in, by the form or by the link that the server logs.

import { Refusal, request } from "./api.js";
import { h } from "./dom.js";
import { form, labelled, submit } from "./parts.js";
import { remember, session } from "./session.js";

/** Takes the token out of the address, so that no bookmark or copied link has it. */
export function takeLinkedToken() {
  const token = /^#token=(.*)/.exec(location.hash)?.[1];
  if (token === undefined) return;
  history.replaceState(null, "", "#/");
  try {
    remember(decodeURIComponent(token), session.name);
  } catch {
    remember(token, session.name);
  }
}

export function signInPage() {
  const name = h("input", { required: true, maxlength: 200, autocomplete: "username", value: session.name });
  const token = h("input", { required: true, type: "password", autocomplete: "current-password" });
  const stay = h("input", { type: "checkbox" });
  token.value = session.token;
  (session.name ? token : name).classList.add("first");
  async function send() {
    if (!name.value.trim()) throw new Error("Give your name.");
    await request("workers", {}, {}, token.value.trim()).catch((error) => {
      throw error instanceof Refusal && error.status === 401 ? new Error("That is not this server's token.") : error;
    });
    remember(token.value.trim(), name.value.trim(), stay.checked);
    dispatchEvent(new Event("session"));
  }
  const fields = [
    h("div", "name", h("img", { src: "ui/icon.svg", alt: "", width: 32, height: 32 }), h("h1", {}, "Sign in")),
    labelled("Your name", name, "It goes on record with each of your decisions."),
    labelled("Token", token, "The server's STEPKEEP_TOKEN, or the one in its log."),
    h("label", "check", stay, "Stay signed in on this device"),
  ];
  return h("div", "card sign-in", form(send, fields, submit("Sign in")));
}
