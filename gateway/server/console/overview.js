import { STATES, callsChart, timeChart, total } from "./chart.js";
import { box, h } from "./dom.js";
import { count, duration } from "./format.js";
import { address, badge, code, empty, heading, live, panel, span, table } from "./parts.js";

/** @import { Status } from "./api.js" */
/**
 * @typedef {{buckets: import("./chart.js").Bucket[], p50_us: ?number, p95_us: ?number, codes: {code: string, calls: number}[],
 *   tools: {tool: string, calls: number, problems: number, mean_us: ?number}[]}} Overview
 */

const WINDOWS = { "1h": "Hour", "24h": "Day", "7d": "Week" };

/** @param {URLSearchParams} query */
export function overview(query) {
  const since = Object.keys(WINDOWS).find((known) => known === query.get("window")) ?? "1h";
  const choices = Object.entries(WINDOWS).map(([window, name]) =>
    h("a", { href: address("", { window }), "aria-current": window === since && "true" }, name),
  );
  const activity = live(
    () => `overview?window=${since}`,
    (/** @type {Overview} */ answer) => figures(answer, since),
  );
  return [
    heading("Overview", "Every call through this deployment, from its ledger.", box("div", "choices", choices)),
    activity.element,
    live(() => "status", upstreams).element,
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
function upstreams({ namespaces }) {
  const rows = namespaces.map(({ name, state, breaker, queued, detail }) => [
    h("a", { href: address("calls", { tool: `${name}__*` }) }, name),
    box(
      "span",
      "outcome",
      badge(state),
      breaker !== "closed" && badge(breaker, `breaker ${breaker.replace("_", " ")}`),
      queued > 0 && `${queued} queued`,
    ),
    box("span", "muted words", detail),
  ]);
  const none = empty("No upstreams yet", code("toolgate import"), " adopts the servers that your client has.");
  return panel("Upstreams", rows.length ? table(["Namespace", "Health", "Detail"], rows) : none);
}
