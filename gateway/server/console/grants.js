// The approvals that are in force, and revoking them.

import { action } from "./actions.js";
import { request } from "./api.js";
import { cardList } from "./cards.js";
import { box } from "./dom.js";
import { people } from "./format.js";
import { code, empty, heading, panel } from "./parts.js";
import { about, current, extent, readList } from "./rulings.js";
import { callArguments, fold } from "./values.js";

/** @import { Me } from "./api.js" */
/** @import { Standing } from "./cards.js" */
/** @import { Approval } from "./rulings.js" */

/** @param {URLSearchParams} _ @param {Me} me */
export function grants(_, me) {
  const list = cardList({
    path: "grants",
    read: readList,
    keyOf: (one) => `${one.id} ${one.grant}`,
    build: (one, close) => card(one, me.role !== "viewer", close),
    standingOf: (one) => ["good", `In force ${extent(one)}.`],
    fateOf: async ({ id, grant }) => ending(await current(id), grant),
    ifNone: panel(
      "",
      empty("No grants are in force", "An approval appears here until it is used up, ends or is revoked."),
    ),
    ifCut: ["More grants are in force than fit here. ", code("toolgate approvals list --all"), " shows them all."],
  });
  return [heading("Grants", "Approvals that let calls pass without a question."), list];
}

/** @param {?Approval} one @param {?string} shownAs The grant that its card shows. @returns {?Standing} */
function ending(one, shownAs) {
  if (!one) return ["plain", "It has ended."];
  if (one.state === "rejected") return ["bad", `Revoked by ${one.decided_by}.`];
  return one.used || one.grant !== shownAs ? ["plain", "Its call has been made."] : null;
}

/** @param {Approval} one @param {boolean} mayRevoke @param {(standing: Standing) => void} close */
function card(one, mayRevoke, close) {
  const revoke = async () => {
    const fate = ending(await request(`approvals/${one.id}/revoke`, { body: {} }), one.grant);
    if (fate) close(fate);
  };
  const isForTheseArguments = one.same_arguments || one.grant === "once";
  const shown = () => callArguments(one.arguments);
  return [
    box("h2", "", code(one.tool)),
    about(one, ["Approved by", people(one.approved_by) || one.decided_by]),
    isForTheseArguments ? shown() : fold("The arguments of the call that asked", shown),
    box("div", "row", action("Revoke", "danger", mayRevoke, revoke)),
  ];
}
