import { request } from "./api.js";
import { box, cards, h } from "./dom.js";
import { clock } from "./format.js";
import { action, callLink, code, empty, facts, heading, live, panel, runLink } from "./parts.js";

/** @import { Call, Me, Page } from "./api.js" */

/** @param {URLSearchParams} _ @param {Me} me */
export function uncertain(_, me) {
  const [list, none] = [
    box("div", "stack"),
    panel(
      "",
      empty("Nothing is in doubt", "A write that may or may not have happened waits here until someone has checked."),
    ),
  ];
  /** @param {Call} call */
  const card = (call) =>
    panel(
      callLink(call.id, code(call.tool)),
      facts([
        ["What happened", call.message],
        ["Caller", [call.principal, " in run ", runLink(call)]],
        ["Started", clock(call.started_at)],
        ["Arguments", callLink(call.id, "Open the call")],
      ]),
      resolver(call, me),
    );
  const doubts = live(
    () => "calls?state=uncertain&limit=200",
    (/** @type {Page} */ { calls }) => {
      cards(list, calls.toReversed(), (call) => call.id, card);
      return calls.length ? list : none;
    },
  );
  return [
    heading("Uncertain calls", "Check at the upstream, and record what you find. The gateway does not repeat them."),
    doubts.element,
  ];
}

/** @param {Call} call @param {Me} me */
export function resolver(call, me) {
  const note = h("input", { placeholder: "How you know (optional)", "aria-label": "How you know", maxlength: 500 });
  /** @param {string} label @param {string} outcome */
  const verdict = (label, outcome) =>
    action(label, "", me.role !== "viewer", () =>
      request(`calls/${call.id}/resolve`, { body: { as: outcome, note: note.value } }).then(
        () => `Recorded as ${outcome}`,
      ),
    );
  return box("div", "row", note, verdict("It took effect", "succeeded"), verdict("It did not", "failed"));
}
