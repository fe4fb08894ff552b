// Who is signed in. The token lasts as long as the tab, unless the person asks for more.

/**
 * @typedef {{name: string | null, role: string, groups: string[], link: {run: string, gate: string} | null}} Me
 */

const NOBODY = { token: "", name: "", role: "", groups: [], link: null };

/** @type {Omit<Me, "name"> & {token: string, name: string}} */
export const session = { ...NOBODY };

const otherTabs = new BroadcastChannel("sign-out");
otherTabs.addEventListener("message", () => endSession("You have signed out in another tab."));

/** @param {"token" | "name"} key */
export const stored = (key) => sessionStorage.getItem(key) ?? localStorage.getItem(key) ?? "";

/** @type {(token: string, name: string, stay?: boolean) => void} The name is for a token that has none of its own. */
export function saveSession(token, name, stay) {
  for (const storage of stay ? [sessionStorage, localStorage] : [sessionStorage]) {
    storage.setItem("token", token);
    storage.setItem("name", name);
  }
  Object.assign(session, NOBODY);
}

/** @param {string} why The sign-in page says this. */
export function endSession(why) {
  for (const storage of [sessionStorage, localStorage]) {
    storage.removeItem("token");
    storage.removeItem("name");
  }
  Object.assign(session, NOBODY);
  dispatchEvent(new CustomEvent("session", { detail: why }));
}

export function endSessionInAllTabs() {
  otherTabs.postMessage(null);
  endSession("");
}

// The server refuses what a role may not do. These only keep its buttons off the page.
export const mayOperate = () => ["admin", "operator"].includes(session.role);
export const mayDecide = () => session.role !== "viewer";
