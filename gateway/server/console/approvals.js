import { request } from "./api.js";
import { box, cards, h } from "./dom.js";
import { clock, people } from "./format.js";
import { action, code, empty, facts, heading, json, live, notice, panel, runLink } from "./parts.js";

/** @import { Me, Person } from "./api.js" */
/**
 * @typedef {{id: string, tool: string, principal: string, run: string, reason: string, arguments: unknown,
 *   requested_at: string, expires_at: string, waiting_for: ?string, approved_by: Person[], same_arguments: boolean,
 *   diff?: string, diff_notes?: string[]}} Approval
 */

/** @param {URLSearchParams} _ @param {Me} me */
export function approvals(_, me) {
  const [list, none] = [
    box("div", "stack"),
    panel("", empty("Nothing is waiting", "A call that needs a person appears here, with its exact arguments.")),
  ];
  const inbox = live(
    () => "approvals",
    (/** @type {{approvals: Approval[]}} */ { approvals: open }) => {
      cards(
        list,
        open,
        // A card is drawn again when its file, its terms or its approvals have changed.
        (one) => [one.id, one.diff, one.diff_notes, one.waiting_for, one.same_arguments].join("\n"),
        (one) => card(one, me.role !== "viewer"),
      );
      return open.length ? list : none;
    },
  );
  return [heading("Approvals", "Calls that wait for a person, the oldest first."), inbox.element];
}

/** @param {Approval} one @param {boolean} mayRule */
function card(one, mayRule) {
  const why = "Why you reject it";
  const reason = h("input", { placeholder: `${why}, for the model (optional)`, "aria-label": why, maxlength: 500 });
  /** @type {(label: string, kind: string, act: string, body: object) => HTMLElement} */
  const ruling = (label, kind, act, body) =>
    action(label, kind, mayRule, () =>
      request(`approvals/${one.id}/${act}`, { body: { ...body, reason: reason.value } }).then(
        ({ state, waiting_for }) =>
          state === "open" ? `${one.tool} still needs ${waiting_for}` : `${one.tool} is ${state}`,
      ),
    );
  return panel(
    code(one.tool),
    facts([
      ["Why it asks", one.reason],
      ["Caller", [one.principal, " in run ", runLink(one)]],
      ["Asked", `${clock(one.requested_at)}, open until ${clock(one.expires_at, false)}`],
      ["Approved by", people(one.approved_by)],
      ["Needs", one.waiting_for],
    ]),
    one.diff && diff(one.diff),
    (one.diff_notes ?? []).map((note) => notice("warn", note)),
    json(one.arguments),
    box(
      "div",
      "row",
      ruling("Approve once", "primary", "approve", {}),
      ruling("Reject", "danger", "reject", {}),
      reason,
      box("span", "muted apart", one.same_arguments ? "With these arguments:" : "With any arguments:"),
      ruling("For this run", "", "approve", { for: "run" }),
      ruling("For an hour", "", "approve", { for: "1h" }),
    ),
  );
}

/** @param {string} text A unified diff, whose first two lines name the file. */
function diff(text) {
  const lines = text.split(/(?<=\n)/).map((line, index) => {
    if (index < 2 || line.startsWith("@@")) return box("span", "muted", line);
    return line.startsWith("+") ? box("ins", "", line) : line.startsWith("-") ? box("del", "", line) : line;
  });
  return h("pre", { class: "patch", tabindex: 0 }, lines);
}
