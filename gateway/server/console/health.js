// What is wrong with the gateway or its upstreams, in words.

import { duration } from "./format.js";

/** @import { Namespace, Status } from "./api.js" */
/** @typedef {{tone: string, words: string}} Trouble */

/** An upstream that has kept a call waiting for this many seconds may hang. */
const LONG_WAIT_S = 10;

/** @param {Namespace} namespace @returns {?Trouble} */
export function troubleOf({ name, state, detail, breaker, canary, unanswered_for }) {
  if (state === "down") return { tone: "bad", words: `${name} is down: ${detail}` };
  if (breaker === "open") return { tone: "bad", words: `${name} keeps failing, so its calls are held back` };
  if (unanswered_for !== null && unanswered_for >= LONG_WAIT_S) {
    return { tone: "warn", words: `${name} has not answered a call for ${duration(unanswered_for * 1e6)}` };
  }
  if (canary === false) return { tone: "warn", words: `${name} has failed its canary` };
  return state === "starting" ? { tone: "warn", words: `${name} has not finished starting` } : null;
}

/** The worst first. @param {Status} status @returns {Trouble[]} */
export function troubles({ ledger_outage, reload_failure, namespaces }) {
  const all = namespaces.flatMap((namespace) => troubleOf(namespace) ?? []);
  if (namespaces.length > 0 && namespaces.every(({ state }) => ["not running", "blocked"].includes(state))) {
    all.push({ tone: "plain", words: "No gateway is running, so nothing is known of the servers' health" });
  }
  if (reload_failure) all.unshift({ tone: "warn", words: `The files on disk are not in force: ${reload_failure}` });
  if (ledger_outage)
    all.unshift({ tone: "bad", words: `Calls are refused, as the ledger cannot be written: ${ledger_outage}` });
  return all.toSorted((a, b) => Number(b.tone === "bad") - Number(a.tone === "bad"));
}
