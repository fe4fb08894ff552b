// Numbers and times, in words.

/** @type {(number: number, noun: string) => string} */
export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(usage: {input_tokens: number, output_tokens: number}) => string} */
export const tokens = (usage) =>
  `${usage.input_tokens.toLocaleString("en")} in, ${usage.output_tokens.toLocaleString("en")} out`;

/** @param {unknown} value A number from the server may be raw JSON. */
export const number = (value) => Number(JSON.stringify(value));

/** @param {unknown} amount */
export function dollars(amount) {
  const usd = number(amount);
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  const digits = usd > 0 && usd < 1 ? 4 : 2;
  return `$${usd.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits })}`;
}

/** @param {{created_at: string, updated_at: string}} run */
export const took = (run) => duration(Date.parse(run.updated_at) - Date.parse(run.created_at));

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
