// Numbers and times, for people.

/** @param {number | null | undefined} us */
export function duration(us) {
  if (us === null || us === undefined) return "–";
  const [ms, seconds] = [us / 1e3, us / 1e6];
  if (ms < 1000) return `${ms.toFixed(ms < 1 ? 2 : ms < 100 ? 1 : 0)} ms`;
  return seconds < 120 ? `${seconds.toFixed(1)} s` : `${Math.round(seconds / 60)} min`;
}

/** @param {number} number */
export const count = (number) => number.toLocaleString("en");

/** @param {number} number @param {string} noun */
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

/** With its date, unless that is today. @param {string} time @param {boolean} exact */
export function clock(time, exact = true) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? "" : `${date.toLocaleDateString(undefined, { month: "short", day: "numeric" })}, `;
  return day + date.toLocaleTimeString(undefined, { timeStyle: exact ? "medium" : "short", hourCycle: "h23" });
}

/** Dates hold only milliseconds. @param {string} time */
export const micros = (time) => Date.parse(time) * 1000 + Number(time.slice(23, 26));

/** @param {import("./api.js").Person[]} all */
export const people = (all) =>
  all.map(({ name, authenticated }) => `${name} (${authenticated ? "" : "not "}authenticated)`).join(", ");

/** The start of a day by this browser's clock, which need not be the gateway's. @param {number} daysAgo */
export function midnight(daysAgo) {
  const now = new Date();
  return new Date(now.getFullYear(), now.getMonth(), now.getDate() - daysAgo).toISOString();
}
