import { request } from "./api.js";
import { box, cards, fill, h } from "./dom.js";
import { count, counted } from "./format.js";
import { action, address, badge, code, empty, heading, live, notice, panel, table } from "./parts.js";

/**
 * @typedef {{name: string, trust: string, effect: string, labels: string[], description: ?string}} Tool
 * @typedef {{field: string, pinned: unknown, live: unknown, widens: ?string, words?: string}} Field
 * @typedef {{name: string, kind: string, detail: string, hash: string, widens: boolean, changes: Field[],
 *   scan: {strong: boolean, field: string, what: string, quote: string}[]}} Drift
 * @typedef {{tools: Tool[], withheld: {name: string, reason: string}[], drift: Drift[]}} Catalog
 */

const MOST_ROWS = 300;

/** @param {URLSearchParams} _ @param {import("./api.js").Me} me */
export function tools(_, me) {
  /** @type {Tool[]} */
  let all = [];
  const [changes, withheld, listed] = [box("div", "stack"), box("div", "stack"), panel("")];
  /** @type {HTMLInputElement} */
  const search = h("input", {
    type: "search",
    placeholder: "Filter tools",
    "aria-label": "Filter tools",
    oninput: () => fill(listed, list(all, search.value)),
  });
  const catalog = live(
    () => "tools",
    (/** @type {Catalog} */ answer) => {
      all = answer.tools;
      cards(
        changes,
        answer.drift,
        (one) => one.name + one.hash,
        (one) => review(one, me.role === "admin"),
      );
      const others = answer.withheld.filter(({ name }) => !answer.drift.some((one) => one.name === name));
      fill(
        withheld,
        others.length > 0 &&
          panel(
            "Withheld",
            table(
              ["Tool", "Reason"],
              others.map(({ name, reason }) => [code(name), box("span", "words", reason)]),
            ),
          ),
      );
      fill(listed, list(all, search.value));
      return [changes, withheld, listed];
    },
  );
  return [
    heading("Tools", "What clients are offered, and the definitions that no longer match their pins.", search),
    catalog.element,
  ];
}

/** @param {Tool[]} all @param {string} search */
function list(all, search) {
  const found = all.filter((tool) =>
    `${tool.name} ${tool.description}`.toLowerCase().includes(search.trim().toLowerCase()),
  );
  if (!found.length)
    return all.length
      ? empty("No tool matches")
      : empty(
          "No tools yet",
          code("toolgate import"),
          " adopts your client's servers, and ",
          code("toolgate doctor"),
          " says why one is down.",
        );
  const rows = found.slice(0, MOST_ROWS).map((tool) => [
    h("a", { href: address("policy", { tool: tool.name }) }, code(tool.name)),
    badge(tool.trust),
    box(
      "span",
      "outcome",
      badge(tool.effect),
      tool.labels.map((label) => badge("", label)),
    ),
    box("span", "muted words clipped", tool.description),
  ]);
  const title =
    found.length > MOST_ROWS ? `The first ${MOST_ROWS} of ${count(found.length)} tools` : counted(found.length, "tool");
  return [box("h2", "", title), table(["Tool", "Trust", "Effect", "Description"], rows)];
}

/** @param {Drift} one @param {boolean} mayApprove */
function review({ name, kind, detail, hash, widens, changes, scan }, mayApprove) {
  const rows = changes.map((change) => [
    code(change.field),
    box("div", "diff", difference(change), change.widens && badge("ask", `widens: ${change.widens}`)),
  ]);
  const approve = () => request("pins", { body: { name, hash } }).then(() => `${name} is approved`);
  return panel(
    box("span", "outcome", code(name), badge(kind), widens && badge("deny", "widens what it can do")),
    box("p", "muted", `${detail[0].toUpperCase()}${detail.slice(1)}.`),
    scan.map(({ strong, field, what, quote }) =>
      notice(
        strong ? "bad" : "warn",
        box("strong", "", strong ? "Suspicious: " : "Warning: "),
        `${field} ${what} `,
        code(quote),
      ),
    ),
    rows.length > 0 && table(["Field", "Pinned, and now"], rows),
    box(
      "div",
      "row",
      action("Approve this version", "primary", mayApprove, approve),
      box("span", "muted short", code(hash)),
    ),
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
