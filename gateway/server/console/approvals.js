// The requests that wait for a person.

import { action, confirmed } from "./actions.js";
import { request } from "./api.js";
import { cardList } from "./cards.js";
import { box, h, kept } from "./dom.js";
import { clock, counted, people } from "./format.js";
import { live } from "./live.js";
import { address, badge, code, empty, gist, heading, notice, panel } from "./parts.js";
import { about, current, reach, readList, outcomeOf } from "./rulings.js";
import { callArguments, diff } from "./values.js";

/** @import { Me } from "./api.js" */
/** @import { Standing } from "./cards.js" */
/** @import { Approval } from "./rulings.js" */
/** @typedef {{id: string, run: string, gist: string, waiting_calls: number}} Covered */
/** @typedef {{waiting_calls: number, covers: Covered[]}} Coverage */
/** @typedef {{scope: string, label: string, lasts: string}} Grant */

/** @param {URLSearchParams} query With an `id`, only that request is shown. @param {Me} me */
export function approvals(query, me) {
  const id = query.get("id");
  /** @param {Approval} one */
  const whatBecameOf = (one) => {
    if (one.state === "open") return null;
    const [tone, words] = outcomeOf(one);
    return notice(tone, code(one.tool), ": ", words);
  };
  const nothing = empty("Nothing is waiting", "A call that needs a person appears here, with its exact arguments.");
  const list = cardList({
    path: id ? `approvals?${new URLSearchParams({ id })}` : "approvals",
    read: readList,
    keyOf: (one) => JSON.stringify([one.id, one.diff, one.diff_notes, one.same_arguments, one.max_grant]),
    build: (one, close) => card(one, me.role !== "viewer", close),
    standingOf,
    fateOf,
    ifNone: id ? kept(id, live(() => `approvals/${encodeURIComponent(id)}`, whatBecameOf).element) : panel("", nothing),
    ifCut: "More requests are waiting than fit here. They appear as these are decided.",
  });
  const all = h("a", { class: "button", href: address("approvals") }, "All requests");
  return [
    id
      ? heading("One request", code(id), all)
      : heading("Approvals", "Calls that wait for a person, the oldest first."),
    list,
  ];
}

/** @param {Approval} one An open one. @returns {Standing} */
function standingOf({ waiting_calls, suspended, approved_by, waiting_for }) {
  const votes = approved_by.length > 0 ? ` Approved by ${people(approved_by)}.` : "";
  const progress = `${waiting_for ? ` Needs ${waiting_for}.` : ""}${votes}`;
  if (suspended) return ["bad", `Its tool or its caller is suspended, so it cannot pass until that ends.${progress}`];
  if (waiting_calls > 1)
    return ["warn", `${waiting_calls} identical calls are waiting. Approve once lets one pass.${progress}`];
  if (waiting_calls === 1) return ["warn", `The caller is waiting.${progress}`];
  return ["plain", `No call is waiting now. An approval lets it pass when it comes again.${progress}`];
}

/** @param {Approval} shown @param {Approval[]} listed @returns {Promise<?Standing>} */
async function fateOf(shown, listed) {
  if (listed.some(({ id }) => id === shown.id)) {
    return ["warn", "Replaced, as its file or its terms have changed. It is shown anew at the end."];
  }
  const one = await current(shown.id);
  if (!one) return ["plain", "It has expired, or has been withdrawn."];
  return one.state === "open" ? null : outcomeOf(one);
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
    close(outcomeOf(ruled));
    const others = ruled.answered?.length;
    return others ? `This has also answered ${counted(others, "other request")}` : undefined;
  };
  /** @param {Grant} grant */
  const approveWidely = async (grant) => {
    /** @type {[Coverage, {approvals: Approval[]}]} */
    const [coverage, open] = await Promise.all([
      request(`approvals/${one.id}/covers?${new URLSearchParams({ for: grant.scope })}`),
      request("approvals"),
    ]);
    if (!(await confirmGrant(one, grant, coverage, open.approvals))) return undefined;
    return rule("approve", { for: grant.scope, covers: coverage.covers.map(({ id }) => id) });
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

/** @param {Approval} one @param {Grant} grant @param {Coverage} coverage @param {Approval[]} open */
function confirmGrant(one, grant, { waiting_calls, covers }, open) {
  const waiting = covers.reduce((sum, other) => sum + other.waiting_calls, waiting_calls);
  const others =
    covers.length > 0
      ? `This also answers ${counted(covers.length, "other open request")}.`
      : "It answers no other open request.";
  /** @param {Covered} other */
  const row = (other) => {
    const listed = open.find(({ id }) => id === other.id);
    const where = box(
      "div",
      "outcome muted",
      `In run ${other.run}`,
      other.waiting_calls > 0 && badge("waiting", `${other.waiting_calls} waiting`),
    );
    return box("li", "", where, listed ? callArguments(listed.arguments) : gist(other.gist));
  };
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
    notice(
      covers.length > 0 || waiting > 1 ? "warn" : "plain",
      `${others} In all, ${counted(waiting, "waiting call")} would run at once.`,
    ),
    covers.length > 0 && box("ul", "covered", covers.map(row)),
  );
}
