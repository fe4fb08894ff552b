// Who is signed in. The token lasts as long as the tab, unless the person asks for more.

export const session = {
  token: sessionStorage.getItem("token") ?? localStorage.getItem("token") ?? "",
  name: localStorage.getItem("name") ?? "",
};

/** @type {(token: string, name: string, stay?: boolean) => void} */
export function remember(token, name, stay) {
  Object.assign(session, { token, name });
  sessionStorage.setItem("token", token);
  localStorage.setItem("name", name);
  if (stay) localStorage.setItem("token", token);
}

export function signOut() {
  session.token = "";
  sessionStorage.removeItem("token");
  localStorage.removeItem("token");
  dispatchEvent(new Event("session"));
}
