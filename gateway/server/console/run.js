import { box, h } from "./dom.js";
import { clock, counted, duration, micros } from "./format.js";
import { address, callLink, code, empty, heading, live, notice, outcome, panel, span, table, tone } from "./parts.js";

/** @import { Call, Page } from "./api.js" */

const MOST = 500;

/** @param {URLSearchParams} query */
export function run(query) {
  const filter = { run: query.get("run") ?? "", principal: query.get("principal") ?? "" };
  return live(
    () => `calls?limit=${MOST}&${new URLSearchParams(filter)}`,
    (/** @type {Page} */ page) => timeline(page, filter),
  ).element;
}

/** @param {Page} page @param {{run: string, principal: string}} filter */
function timeline({ calls, more }, filter) {
  const steps = calls.toReversed();
  if (!steps.length) return panel("", empty("No such call or run", "Give a call's id, or the whole name of a run."));
  /** @param {Call} call */
  const start = (call) => micros(call.started_at) - micros(steps[0].started_at);
  const all = Math.max(...steps.map((call) => start(call) + (call.duration_us ?? 0)));
  const rows = steps.map((call) => [
    box("span", "muted", call.step),
    callLink(call.id, code(call.tool || "(no name)")),
    span(start(call), call.duration_us ?? 0, all, tone(call.state)),
    duration(call.duration_us),
    outcome(call),
  ]);
  const principals = [...new Set(steps.map((call) => call.principal))].join(", ");
  return [
    heading(
      `Run ${filter.run}`,
      `${counted(steps.length, "call")} by ${principals} over ${duration(all)}, from ${clock(steps[0].started_at)}`,
    ),
    more &&
      notice("info", `These are its last ${MOST} calls. `, h("a", { href: address("calls", filter) }, "List them all")),
    panel("Timeline", table(["Step", "Tool", "", "Time>", "Outcome"], rows)),
  ];
}
