// The requests that wait for a person.

import { action, confirmed } from "./actions.js";
import { request } from "./api.js";
import { cardList } from "./cards.js";
import { box, h } from "./dom.js";
import { clock, counted, people } from "./format.js";
import { live } from "./live.js";
import { badge, code, empty, gist, heading, notice, panel } from "./parts.js";
import { about, current, reach, readList, verdict } from "./rulings.js";
import { callArguments, diff } from "./values.js";

/** @import { Me } from "./api.js" */
/** @import { Standing } from "./cards.js" */
/** @import { Approval } from "./rulings.js" */
/** @typedef {{id: string, run: string, gist: string, caller_waits: boolean}} Covered */
/** @typedef {{scope: string, label: string, lasts: string}} Grant */

/** @param {URLSearchParams} query `id` names a request to go to. @param {Me} me */
export function approvals(query, me) {
  const wanted = query.get("id");
  const list = cardList({
    path: "approvals",
    read: readList,
    keyOf: (one) => JSON.stringify([one.id, one.diff, one.diff_notes, one.same_arguments, one.max_grant]),
    build: (one, close) => card(one, me.role !== "viewer", close),
    standingOf,
    fateOf,
    ifNone: panel(
      "",
      empty("Nothing is waiting", "A call that needs a person appears here, with its exact arguments."),
    ),
    ifCut: "More requests are waiting than fit here. They appear as these are decided.",
  });
  /** @param {Approval} one */
  const whatBecameOf = (one) => {
    const [tone, words] = one.state === "open" ? ["info", "It is open, and is among those below."] : verdict(one);
    return notice(`${tone} standing`, code(one.id), `, for ${one.tool}: ${words}`);
  };
  return [
    heading("Approvals", "Calls that wait for a person, the oldest first."),
    wanted && live(() => `approvals/${encodeURIComponent(wanted)}`, whatBecameOf).element,
    list,
  ];
}

/** @param {Approval} one An open one. @returns {Standing} */
function standingOf({ caller_waits, approved_by, waiting_for }) {
  const votes = approved_by.length > 0 ? ` Approved by ${people(approved_by)}.` : "";
  const needs = waiting_for ? ` Needs ${waiting_for}.` : "";
  if (caller_waits) return ["warn", `The caller is waiting.${needs}${votes}`];
  return ["plain", `No call is waiting now. An approval lets it pass when it comes again.${needs}${votes}`];
}

/** @param {Approval} shown @param {Approval[]} listed @returns {Promise<?Standing>} */
async function fateOf(shown, listed) {
  if (listed.some(({ id }) => id === shown.id)) {
    return ["warn", "Replaced, as its file or its terms have changed. It is shown anew at the end."];
  }
  const one = await current(shown.id);
  if (!one) return ["plain", "It has expired, or has been withdrawn."];
  return one.state === "open" ? null : verdict(one);
}

/** The grants that the request's `max_grant` allows. @param {Approval} one @returns {Grant[]} */
function grantsFor({ max_grant }) {
  const forRun = { scope: "run", label: "For this run", lasts: "in this run" };
  const forAnHour = { scope: "1h", label: "For an hour", lasts: "for an hour" };
  const always = { scope: "always", label: "Always", lasts: "until someone revokes it" };
  if (max_grant === "once") return [];
  if (max_grant === "run") return [forRun];
  if (max_grant === "always") return [forRun, forAnHour, always];
  const isUnderAnHour = /^\d+m?s?( |$)/.test(max_grant);
  return [
    forRun,
    isUnderAnHour ? { scope: max_grant, label: `For ${max_grant}`, lasts: `for ${max_grant}` } : forAnHour,
  ];
}

/** @param {Approval} one @param {boolean} mayRule @param {(standing: Standing) => void} close */
function card(one, mayRule, close) {
  const why = "Why you reject it";
  const reason = h("input", { placeholder: `${why}, for the model (optional)`, "aria-label": why, maxlength: 500 });
  /** @param {string} act @param {object} body */
  const rule = async (act, body) => {
    /** @type {Approval} */
    const ruled = await request(`approvals/${one.id}/${act}`, { body });
    if (ruled.state === "open") return `${one.tool} still needs ${ruled.waiting_for}`;
    close(verdict(ruled));
    const others = ruled.answered?.length;
    return others ? `This has also answered ${counted(others, "other request")}` : undefined;
  };
  /** @param {Grant} grant */
  const approveWidely = async (grant) => {
    /** @type {{covers: Covered[]}} */
    const { covers } = await request(`approvals/${one.id}/covers?${new URLSearchParams({ for: grant.scope })}`);
    const isWanted = await confirmGrant(one, grant, covers);
    return isWanted ? rule("approve", { for: grant.scope, covers: covers.map(({ id }) => id) }) : undefined;
  };
  const wider = grantsFor(one).map((grant) => action(`${grant.label}…`, "", mayRule, () => approveWidely(grant)));
  return [
    box("h2", "", code(one.tool)),
    about(one, ["Asked", `${clock(one.requested_at)}, open until ${clock(one.expires_at, false)}`]),
    one.diff && diff(one.diff, one.diff_notes ?? []),
    callArguments(one.arguments),
    box(
      "div",
      "row",
      action("Approve once", "primary", mayRule, () => rule("approve", {})),
      action("Reject", "danger", mayRule, () => rule("reject", { reason: reason.value })),
      reason,
      box("span", "row apart", wider),
    ),
  ];
}

/** @param {Approval} one @param {Grant} grant @param {Covered[]} covers */
function confirmGrant(one, grant, covers) {
  const waiting = covers.filter((other) => other.caller_waits).length;
  const rows = covers.map((other) =>
    box("li", "", gist(other.gist || "(no arguments)"), other.caller_waits && badge("waiting")),
  );
  const effect = `This also answers ${counted(covers.length, "other open request")}. ${counted(waiting, "waiting call")} would run at once:`;
  return confirmed(
    `Approve ${one.tool} ${grant.lasts}?`,
    covers.length > 0 ? `Approve all ${covers.length + 1}` : "Approve",
    box(
      "p",
      "",
      `${one.principal} may then call it any number of times ${grant.lasts}, `,
      box("strong", "", reach(one)),
      ".",
    ),
    covers.length > 0
      ? [notice("warn", effect), box("ul", "covered", rows)]
      : box("p", "muted", "It answers no other open request."),
  );
}
