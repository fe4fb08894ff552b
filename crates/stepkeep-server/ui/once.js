// Makes a second press harmless, when the answer to the first was lost.

import { Refusal, wasRefused } from "./api.js";

/** @param {string} purpose The id of a request that may have arrived. */
export const pendingId = (purpose) => sessionStorage.getItem(`unanswered ${purpose}`);

/** @param {string} purpose */
export const clearPending = (purpose) => sessionStorage.removeItem(`unanswered ${purpose}`);

/**
 * `send` gets the same id until the server has answered, through a reload too.
 * @type {<T>(purpose: string, send: (id: string) => Promise<T>) => Promise<T>}
 */
export async function once(purpose, send) {
  const earlier = pendingId(purpose);
  const id = earlier ?? newId();
  sessionStorage.setItem(`unanswered ${purpose}`, id);
  try {
    const result = await send(id);
    clearPending(purpose);
    return result;
  } catch (error) {
    if (!(error instanceof Error)) throw error;
    if (!wasRefused(error)) error.message += " It may have arrived. Press again: it will not be done twice.";
    else if (!earlier) clearPending(purpose);
    else if (error instanceof Refusal && error.status === 409 && error.message.includes(id)) {
      clearPending(purpose);
      error.message = `Your earlier press did arrive, and started run ${id}. Press again only if you want another.`;
    }
    throw error;
  }
}

function newId() {
  const digits = [...crypto.getRandomValues(new Uint8Array(6))].map((byte) => byte.toString(16).padStart(2, "0"));
  return `r${digits.join("")}`;
}
