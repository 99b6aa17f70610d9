import { STATES } from "./chart.js";
import { box, h } from "./dom.js";
import { clock, duration } from "./format.js";
import { address, callLink, code, empty, field, heading, live, outcome, panel, runLink, table } from "./parts.js";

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
    text("tool", "Tool", "files__*"),
    choice("state", "State", ["started", ...STATES]),
    text("code", "Code", "policy_denied"),
    text("principal", "Principal", "local"),
    text("run", "Run", ""),
    choice("since", "Within", ["5m", "1h", "24h", "7d"]),
  );
  const list = live(
    () => `calls?${new URLSearchParams(filter)}`,
    (/** @type {Page} */ page) => rows(page, filter),
  );
  form.addEventListener("input", () => {
    clearTimeout(typing);
    typing = setTimeout(() => {
      if (!form.isConnected) return;
      filter = Object.fromEntries(
        [...new FormData(form)].map(([name, value]) => [name, String(value).trim()]).filter(([, value]) => value),
      );
      history.replaceState(null, "", address("calls", filter));
      void list.refresh();
    }, TYPING_MS);
  });
  return [heading("Calls", "The newest first. Open one to see where its time went."), form, list.element];
}

/** @param {Page} page @param {Record<string, string>} filter */
function rows({ calls: all, more }, filter) {
  const { before, ...rest } = filter;
  if (!all.length) {
    const none = empty("No calls yet", "They appear here as they are made. Try ", code("toolgate call TOOL"), ".");
    return panel(
      "",
      Object.keys(filter).length
        ? empty("No calls match", "A tool's name must be whole, or a glob such as ", code("*read*"), ".")
        : none,
    );
  }
  const cells = all.map((call) => [
    box("span", "muted time", clock(call.started_at)),
    callLink(call.id, code(call.tool || "(no name)")),
    outcome(call),
    call.principal,
    box("span", "short", runLink(call)),
    duration(call.duration_us),
  ]);
  const older =
    more && h("a", { class: "button", href: address("calls", { ...rest, before: all[all.length - 1].id }) }, "Older");
  const newest = before && h("a", { class: "button", href: address("calls", rest) }, "Newest");
  return [
    panel("", table(["Started", "Tool", "Outcome", "Principal", "Run", "Time>"], cells)),
    box("div", "row", newest, older),
  ];
}
