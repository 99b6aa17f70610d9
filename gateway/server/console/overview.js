// The first screen: what is wrong now, and the calls over time.

import { STATES, callsChart, timeChart, total } from "./chart.js";
import { box, h } from "./dom.js";
import { count, duration } from "./format.js";
import { troubles } from "./health.js";
import { live } from "./live.js";
import { address, badge, choices, code, empty, heading, notice, panel, span, table } from "./parts.js";

/** @import { Status } from "./api.js" */
/**
 * @typedef {{buckets: import("./chart.js").Bucket[], p50_us: ?number, p95_us: ?number, codes: {code: string, calls: number}[],
 *   tools: {tool: string, calls: number, problems: number, mean_us: ?number}[]}} Overview
 */

const MOST_TROUBLES = 5;
const WINDOWS = { "1h": "Hour", "24h": "Day", "7d": "Week" };

/** @param {URLSearchParams} query */
export function overview(query) {
  const since = Object.keys(WINDOWS).find((known) => known === query.get("window")) ?? "1h";
  const windows = choices(
    Object.entries(WINDOWS).map(([window, name]) => [name, address("", { window }), window === since]),
  );
  const activity = live(
    () => `overview?window=${since}`,
    (/** @type {Overview} */ answer) => figures(answer, since),
  );
  return [
    heading("Overview", "Every call through this deployment, from its ledger.", windows),
    live(() => "status", attention).element,
    activity.element,
    live(() => "status", upstreams).element,
  ];
}

/** @param {Status} status */
function attention(status) {
  const all = troubles(status);
  const rest = all.length - MOST_TROUBLES;
  return [
    ...all.slice(0, MOST_TROUBLES).map(({ tone, words }) => notice(tone, words)),
    rest > 0 && notice("warn", `${count(rest)} more need attention. See Upstreams, below.`),
  ];
}

/** @param {Overview} answer @param {string} since */
function figures({ buckets, tools, codes, p50_us, p95_us }, since) {
  const calls = buckets.reduce((sum, bucket) => sum + total(bucket), 0);
  if (!calls) {
    return panel(
      "",
      empty(
        "No calls in this time",
        "Point a client here with ",
        code("toolgate connect claude-code --write"),
        ", or try ",
        code("toolgate call TOOL"),
        ". Calls appear as they are made.",
      ),
    );
  }
  const [succeeded, refused, failed, , uncertain] = STATES.map((state) =>
    buckets.reduce((sum, bucket) => sum + bucket[state], 0),
  );
  /** @type {(name: string, value: string, about: string, state?: string) => HTMLElement} */
  const figure = (name, value, about, state) =>
    h(
      "a",
      { class: "panel figure", href: address("calls", state ? { since, state } : { since }) },
      box("span", "muted", name),
      box("strong", "", value),
      box("span", "muted", about),
    );
  const byTool = tools.map((one) => [
    h(
      "a",
      { href: address("calls", one.tool === "(unknown)" ? { code: "unknown_tool" } : { tool: one.tool }) },
      code(one.tool),
    ),
    count(one.calls),
    count(one.problems),
    duration(one.mean_us),
  ]);
  const byCode = codes.map((one) => [
    h("a", { href: address("calls", { code: one.code }) }, code(one.code)),
    span(0, one.calls, codes[0].calls, "warn"),
    count(one.calls),
  ]);
  return [
    box(
      "div",
      "figures",
      figure("Calls", count(calls), `${Math.floor((100 * succeeded) / calls)}% succeeded`),
      figure("Refused", count(refused), "nothing was sent", "refused"),
      figure("Failed", count(failed + uncertain), `${count(uncertain)} of them uncertain`, "failed,uncertain"),
      figure("Median time", duration(p50_us), `95% within ${duration(p95_us)}`),
    ),
    box(
      "div",
      "columns",
      panel("Calls", callsChart(buckets)),
      panel("Mean time", timeChart(buckets)),
      panel("Busiest tools", table(["Tool", "Calls>", "Not passed>", "Mean>"], byTool)),
      panel(
        "Why calls did not pass",
        codes.length ? table(["Code", "", "Calls>"], byCode) : empty("Every call succeeded"),
      ),
    ),
  ];
}

/** @param {Status} status */
function upstreams({ namespaces, is_gateway }) {
  const rows = namespaces.map(({ name, state, breaker, queued, detail, unanswered_for }) => [
    h("a", { href: address("calls", { tool: `${name}__*` }) }, name),
    box(
      "span",
      "outcome",
      badge(state),
      breaker !== "closed" && badge(breaker, `breaker ${breaker.replace("_", " ")}`),
      queued > 0 && `${queued} queued`,
      unanswered_for !== null && `a call has waited ${duration(unanswered_for * 1e6)}`,
    ),
    box("span", "muted words", detail),
  ]);
  const none = empty("No upstreams yet", code("toolgate import"), " adopts the servers that your client has.");
  const source = box("p", "muted", "As the running gateways report them. This console starts no server.");
  return panel("Upstreams", !is_gateway && source, rows.length ? table(["Namespace", "Health", "Detail"], rows) : none);
}
