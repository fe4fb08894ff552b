// Numbers and times, in words.

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(usage: {input_tokens: number, output_tokens: number}) => string} */
export const tokens = (usage) =>
  `${usage.input_tokens.toLocaleString("en")} in, ${usage.output_tokens.toLocaleString("en")} out`;

/** @param {number} usd */
export const dollars = (usd) => (usd > 0 && usd < 0.0001 ? "<$0.0001" : `$${usd.toFixed(usd < 1 ? 4 : 2)}`);

/** @param {number} ms */
export function duration(ms) {
  if (ms < 1000) return `${ms} ms`;
  if (ms < 60_000) return `${(ms / 1000).toFixed(1)} s`;
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return count(Math.floor(minutes / (24 * 60)), "day");
}

/** @param {string} time */
export function timeLeft(time) {
  const left = Date.parse(time) - Date.now();
  return left <= 0 ? "overdue" : `${left < 60_000 ? "under a minute" : duration(left)} left`;
}

const dates = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

/** @param {string} time */
export const date = (time) => dates.format(new Date(time));
