// The writes that may or may not have happened, and recording which.

import { action } from "./actions.js";
import { request, requestIfAny } from "./api.js";
import { cardList } from "./cards.js";
import { box, h, kept } from "./dom.js";
import { clock } from "./format.js";
import { callLink, code, empty, facts, heading, panel, runLink, tone } from "./parts.js";
import { callArguments } from "./values.js";

/** @import { Call, Me, Page } from "./api.js" */
/** @import { Standing } from "./cards.js" */

const MOST = 100;

/** @param {URLSearchParams} _ @param {Me} me */
export function uncertain(_, me) {
  const list = cardList({
    path: `calls?state=uncertain&limit=${MOST}`,
    read: (/** @type {Page} */ { calls, next }) => ({ items: calls.toReversed(), isCut: next !== null }),
    keyOf: (call) => call.id,
    build: async ({ id }) => card(await request(`calls/${id}`), me),
    standingOf: () => ["doubt", "Nobody has recorded whether it took effect."],
    fateOf,
    ifNone: panel(
      "",
      empty("Nothing is in doubt", "A write that may or may not have happened waits here until someone has checked."),
    ),
    ifCut: `These are the latest ${MOST}. Older ones appear as these are resolved, and are all under Calls.`,
  });
  return [
    heading("Uncertain calls", "Check at the upstream, and record what you find. The gateway does not repeat them."),
    list,
  ];
}

/** @param {Call} shown @returns {Promise<?Standing>} */
async function fateOf(shown) {
  /** @type {?Call} */
  const call = await requestIfAny(`calls/${shown.id}`);
  if (!call) return ["plain", "It is no longer in the ledger."];
  if (call.state === "uncertain") return null;
  const by = call.resolution ? ` by ${call.resolution.by}` : "";
  const note = call.resolution?.note ? `: ${call.resolution.note}` : ".";
  return [tone(call.state), `Recorded as ${call.state}${by}${note}`];
}

/** @param {Call} call @param {Me} me */
const card = (call, me) => [
  box("h2", "", code(call.tool)),
  facts([
    ["What happened", call.message],
    ["Caller", [call.principal, " in run ", runLink(call)]],
    ["Started", clock(call.started_at)],
    ["Call", callLink(call.id)],
  ]),
  callArguments(call.arguments),
  resolver(call, me),
];

/** @param {Call} call @param {Me} me */
export function resolver(call, me) {
  const note = h("input", { placeholder: "How you know (optional)", "aria-label": "How you know", maxlength: 500 });
  /** @param {string} label @param {string} outcome */
  const finding = (label, outcome) =>
    action(label, "", me.role !== "viewer", async () => {
      await request(`calls/${call.id}/resolve`, { body: { as: outcome, note: note.value } });
    });
  return kept(
    call.id,
    box("div", "row", note, finding("It took effect", "succeeded"), finding("It did not", "failed")),
  );
}
