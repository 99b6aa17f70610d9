// The ledger's calls, with filters.

import { STATES } from "./chart.js";
import { box, h } from "./dom.js";
import { clock, duration, midnight } from "./format.js";
import { live } from "./live.js";
import { address, callLink, code, empty, field, gist, heading, outcome, panel, runLink, table } from "./parts.js";

/** @import { Page } from "./api.js" */

const TYPING_MS = 250;

/** @param {URLSearchParams} query */
export function calls(query) {
  let [filter, typing] = [Object.fromEntries(query), 0];
  /** @type {(name: string, label: string, placeholder: string) => HTMLElement} */
  const text = (name, label, placeholder) =>
    field(label, h("input", { name, placeholder, value: filter[name], autocomplete: "off", spellcheck: "false" }));
  /** @type {(name: string, label: string, values: string[]) => HTMLElement} */
  const choice = (name, label, values) =>
    field(
      label,
      h(
        "select",
        { name },
        [...new Set(["", ...values, filter[name] ?? ""])].map((value) =>
          h("option", { value, selected: value === filter[name] }, value || "any"),
        ),
      ),
    );
  const form = h(
    "form",
    { class: "filters", onsubmit: (event) => event.preventDefault() },
    text("tool", "Tool", "part of a name"),
    text("error", "Error", "its words"),
    choice("state", "State", ["started", ...STATES]),
    text("code", "Code", "policy_denied"),
    text("principal", "Principal", "local"),
    text("run", "Run", ""),
    choice("since", "Within", ["5m", "1h", "today", "24h", "7d"]),
  );
  const list = live(
    () => `calls?${new URLSearchParams(filter.since === "today" ? { ...filter, since: midnight(0) } : filter)}`,
    (/** @type {Page} */ page) => rows(page, filter),
    { isSteady: true },
  );
  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!form.isConnected) return;
      filter = Object.fromEntries(
        [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value),
      );
      history.replaceState(history.state, "", address("calls", filter));
      void list.refresh();
    }, TYPING_MS);
  });
  return [heading("Calls", "The newest first. Open one to see what it did."), form, list.element];
}

/** @param {Page} page @param {Record<string, string>} filter */
function rows({ calls: all, next }, filter) {
  const { before, ...rest } = filter;
  const older = next && h("a", { class: "button", href: address("calls", { ...rest, before: next }) }, "Older");
  const newest = before && h("a", { class: "button", href: address("calls", rest) }, "Newest");
  const paging = box("div", "row", newest, older);
  if (!all.length) {
    const none = empty("No calls yet", "They appear here as they are made. Try ", code("toolgate call TOOL"), ".");
    const isFiltered = Object.keys(filter).length > 0;
    return [
      panel("", isFiltered ? empty("No calls match", next && "Older ones have not been searched yet.") : none),
      paging,
    ];
  }
  const cells = all.map((call) => [
    box("span", "muted time", clock(call.started_at)),
    [
      callLink(call.id, code(call.tool || "(no name)")),
      gist(call.gist),
      filter.error && box("span", "words fault clipped", call.message),
    ],
    outcome(call),
    call.principal,
    box("span", "short", runLink(call)),
    duration(call.duration_us),
  ]);
  const titles = ["Started", "Tool", "Outcome", "Principal", "Run", "Time>"];
  return [
    panel(
      "",
      table(
        titles,
        cells,
        all.map((call) => call.id),
      ),
    ),
    paging,
  ];
}
