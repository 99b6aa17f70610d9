// What clients are offered, and what is kept from them.

import { action } from "./actions.js";
import { driftList } from "./drift.js";
import { box, h, keyed, update } from "./dom.js";
import { count, counted } from "./format.js";
import { live } from "./live.js";
import { address, badge, code, empty, heading, panel, table } from "./parts.js";
import { suspend, suspensionList } from "./suspensions.js";

/**
 * @typedef {{name: string, trust: string, effect: string, labels: string[], traits: string[],
 *   description: ?string}} Tool
 * @typedef {{tools: Tool[], suspended: Tool[], withheld: {name: string, reason: string}[],
 *   drift: {name: string}[]}} Catalog
 */

const MOST_ROWS = 300;

/** @param {URLSearchParams} _ @param {import("./api.js").Me} me */
export function tools(_, me) {
  const isAdmin = me.role === "admin";
  /** @type {?Catalog} */
  let shown = null;
  /** @param {Catalog} answer */
  const draw = (answer) => {
    shown = answer;
    return [notOffered(answer), keyed("offered", panel("", offered(answer.tools, search.value, isAdmin)))];
  };
  const catalog = live(() => "tools", draw).element;
  /** @type {HTMLInputElement} */
  const search = h("input", {
    type: "search",
    placeholder: "Filter tools",
    "aria-label": "Filter tools",
    oninput: () => shown && update(catalog, draw(shown)),
  });
  const lists = box("div", "stack", suspensionList(isAdmin), catalog);
  return [
    heading(
      "Tools",
      "What clients are offered, and the definitions that no longer match their pins.",
      search,
      action("Suspend…", "danger", isAdmin, () => suspend()),
    ),
    driftList(isAdmin, lists),
    lists,
  ];
}

/** Those that have drifted have cards of their own. @param {Catalog} catalog */
function notOffered({ suspended, withheld, drift }) {
  const faulty = withheld.filter(({ name }) => !drift.some((one) => one.name === name));
  const all = [...suspended.map(({ name }) => ({ name, reason: badge("suspended") })), ...faulty];
  const rows = all.map(({ name, reason }) => [code(name), box("span", "words", reason)]);
  return rows.length > 0 && panel("Not offered", table(["Tool", "Reason"], rows));
}

/** @param {Tool[]} all @param {string} search @param {boolean} maySuspend */
function offered(all, search, maySuspend) {
  if (!all.length) {
    const help = [
      code("toolgate import"),
      " adopts your client's servers, and ",
      code("toolgate doctor"),
      " says why one is down.",
    ];
    return empty("No tools are offered", help);
  }
  const found = all.filter((tool) =>
    `${tool.name} ${tool.description}`.toLowerCase().includes(search.trim().toLowerCase()),
  );
  if (!found.length) return empty("No tool matches");
  const shown = found.slice(0, MOST_ROWS);
  const rows = shown.map((tool) => [
    h("a", { href: address("policy", { tool: tool.name }) }, code(tool.name)),
    badge(tool.trust),
    box(
      "span",
      "marks",
      badge(tool.effect),
      [...new Set([...tool.traits, ...tool.labels])].map((word) => badge("", word)),
    ),
    box("span", "muted words clipped", tool.description),
    action("Suspend…", "small", maySuspend, () => suspend(tool.name)),
  ]);
  const title =
    found.length > MOST_ROWS
      ? `The first ${MOST_ROWS} of ${count(found.length)} tools offered`
      : `${counted(found.length, "tool")} offered`;
  return [
    box("h2", "", title),
    table(
      ["Tool", "Trust", "What it does", "Description", ">"],
      rows,
      shown.map((tool) => tool.name),
    ),
  ];
}
