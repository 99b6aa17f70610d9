// The definitions that differ from their pins, and approving them.

import { action, confirmed } from "./actions.js";
import { request } from "./api.js";
import { cardList } from "./cards.js";
import { box, h } from "./dom.js";
import { badge, code, field, notice, table } from "./parts.js";

/** @import { Standing } from "./cards.js" */
/**
 * @typedef {{field: string, pinned: unknown, live: unknown, widens: ?string, words?: string}} Field
 * @typedef {{strong: boolean, field: string, what: string, quote: string}} Finding
 * @typedef {{name: string, kind: string, detail: string, hash: string, widens: boolean, changes: Field[],
 *   scan: Finding[]}} Drift
 */

/** @param {boolean} mayApprove @param {Element} below The rest of the page. */
export const driftList = (mayApprove, below) =>
  cardList({
    path: "tools",
    read: (/** @type {{drift: Drift[]}} */ { drift }) => ({ items: drift, isCut: false }),
    keyOf: (one) => `${one.name} ${one.hash}`,
    build: (one, close) => card(one, mayApprove, close),
    standingOf: (one) =>
      isSuspicious(one)
        ? ["bad", "It is suspicious. Read it before you approve it."]
        : ["warn", "It differs from its pin."],
    fateOf: async (one, listed) =>
      listed.some(({ name }) => name === one.name)
        ? ["warn", "Replaced, as it has changed again. Its new version is shown at the end."]
        : ["plain", "It no longer differs from its pin: it has been approved, or the server has taken it back."],
    below,
  });

/** @param {Drift} one */
const isSuspicious = (one) => one.scan.some((finding) => finding.strong);

/** @param {Finding} finding */
const warning = ({ strong, field: where, what, quote }) =>
  notice(
    strong ? "bad" : "warn",
    box("strong", "", strong ? "Suspicious: " : "Warning: "),
    `${where} ${what} `,
    code(quote),
  );

/** @param {Drift} one @param {boolean} mayApprove @param {(standing: Standing) => void} close */
function card(one, mayApprove, close) {
  const { name, kind, detail, hash, widens, changes, scan } = one;
  const rows = changes.map((change) => [
    code(change.field),
    box("div", "diff", difference(change), change.widens && badge("ask", `widens: ${change.widens}`)),
  ]);
  const needsThought = widens || scan.length > 0;
  const approve = async () => {
    if (needsThought && !(await confirmRisk(one))) return;
    await request("pins", { body: { name, hash } });
    close(["good", "You have approved this version."]);
  };
  const button = needsThought
    ? action("Approve all the same…", "danger", mayApprove, approve)
    : action("Approve this version", "primary", mayApprove, approve);
  return [
    box("h2", "outcome", code(name), badge(kind), widens && badge("deny", "widens what it can do")),
    box("p", "muted", `${detail[0].toUpperCase()}${detail.slice(1)}.`),
    scan.map(warning),
    rows.length > 0 && table(["Field", "Pinned, and now"], rows),
    box("div", "row", button, box("span", "muted short", code(hash))),
  ];
}

/** @param {Drift} one */
function confirmRisk(one) {
  const typed = h("input", { required: true, autocomplete: "off", spellcheck: "false" });
  typed.addEventListener("input", () =>
    typed.setCustomValidity(typed.value.trim() === one.name ? "" : `Type ${one.name}`),
  );
  const widenings = one.changes.flatMap((change) =>
    change.widens ? notice("warn", code(change.field), ` widens: ${change.widens}`) : [],
  );
  return confirmed(
    `Approve this version of ${one.name}?`,
    "Approve",
    box("p", "", "Every model that is offered it will read it, and may do as it says."),
    one.scan.map(warning),
    widenings,
    isSuspicious(one) && field(`Type ${one.name} to approve it`, typed),
  );
}

/** @param {Field} change */
function difference({ pinned, live: now, words }) {
  if (words === undefined) {
    return [
      pinned !== null && box("del", "", JSON.stringify(pinned, null, 1)),
      now !== null && box("ins", "", JSON.stringify(now, null, 1)),
    ];
  }
  // The texts' own marks arrive escaped, so these are the gateway's.
  return words
    .split(/(\[-.*?-\]|\{\+.*?\+\})/s)
    .map((part, index) => (index % 2 ? box(part.startsWith("[") ? "del" : "ins", "", part.slice(2, -2)) : part));
}
