// A request for approval in words: what it asks, how far a grant of it reaches, and what became of it.

import { requestIfAny } from "./api.js";
import { clock } from "./format.js";
import { code, facts, runLink } from "./parts.js";

/** @import { Person } from "./api.js" */
/** @import { Standing } from "./cards.js" */
/**
 * @typedef {{id: string, tool: string, principal: string, run: string, reason: string, arguments: unknown,
 *   requested_at: string, expires_at: string, waiting_for: ?string, approved_by: Person[], same_arguments: boolean,
 *   same_target: boolean, max_grant: string, state: string, grant: ?string, used: boolean, decided_by: ?string,
 *   rejection_reason: ?string, answered?: string[], waiting_calls: number, suspended?: boolean, diff?: string,
 *   diff_notes?: string[]}} Approval
 */

/** @param {{approvals: Approval[], more: boolean}} answer */
export const readList = ({ approvals, more }) => ({ items: approvals, isCut: more });

/** @param {Approval} one @param {[string, import("./dom.js").Child][]} further */
export const about = (one, ...further) =>
  facts([
    ["Why it asks", one.reason],
    ["Caller", [one.principal, " in run ", runLink(one)]],
    ...further,
    ["Request", code(one.id)],
  ]);

/** The calls that an approval of more than one lets pass. @param {Approval} one */
export function reach({ same_arguments, same_target }) {
  if (same_arguments) return "with these same arguments";
  return same_target ? "with any arguments, for this same target" : "with any arguments";
}

/** @param {Approval} one An approved one. */
export function extent(one) {
  const until = `until ${clock(one.expires_at, false)}`;
  if (one.grant === "once") return `for one call${one.used ? ", which has been made" : ""}`;
  if (one.grant === "always") return `for always, ${reach(one)}`;
  return `${one.grant === "run" ? `for this run, ${until}` : until}, ${reach(one)}`;
}

/** @param {Approval} one A decided one. @returns {Standing} */
export function outcomeOf(one) {
  if (one.state === "approved") return ["good", `Approved by ${one.decided_by} ${extent(one)}.`];
  if (one.state === "rejected") {
    return ["bad", `Rejected by ${one.decided_by}${one.rejection_reason ? `: ${one.rejection_reason}` : "."}`];
  }
  if (one.decided_by) return ["good", `Answered by a wider approval that ${one.decided_by} gave to another request.`];
  return ["plain", "Closed, as its call has passed without it."];
}

/** The request as it is now, or null if it has expired. @param {string} id @returns {Promise<?Approval>} */
export const current = (id) => requestIfAny(`approvals/${encodeURIComponent(id)}`);
