import { box, h } from "./dom.js";
import { clock, counted, duration, micros } from "./format.js";
import { address, callLink, code, empty, heading, live, notice, outcome, panel, span, table, tone } from "./parts.js";

/** @import { Call, Cut, Page, Turn } from "./api.js" */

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
function timeline({ calls, more, turns }, filter) {
  const parts = [...calls, ...turns].toSorted((a, b) => micros(a.started_at) - micros(b.started_at));
  if (!parts.length) return panel("", empty("No such call or run", "Give a call's id, or the whole name of a run."));
  /** @param {Call | Turn} part */
  const start = (part) => micros(part.started_at) - micros(parts[0].started_at);
  const all = Math.max(...parts.map((part) => start(part) + (part.duration_us ?? 0)));
  const rows = parts.map((part) => {
    const isCall = "id" in part;
    return [
      box("span", "muted", isCall ? part.step : ""),
      isCall ? callLink(part.id, code(part.tool || "(no name)")) : `${part.agent}, turn ${part.turn}`,
      span(start(part), part.duration_us ?? 0, all, isCall ? tone(part.state) : "info"),
      duration(part.duration_us),
      isCall ? outcome(part) : box("span", "muted", intent(part)),
    ];
  });
  const principals = [...new Set(parts.map((part) => part.principal))].join(", ");
  return [
    heading(
      `Run ${filter.run}`,
      `${counted(calls.length, "call")} by ${principals} over ${duration(all)}, from ${clock(parts[0].started_at)}`,
    ),
    more &&
      notice("info", `These are its last ${MOST} calls. `, h("a", { href: address("calls", filter) }, "List them all")),
    panel("Timeline", table(["Step", "Tool", "", "Time>", "Outcome"], rows)),
    turns.length > 0 && panel("Model turns", table(["Turn", "In>", "Out>", "Context", "Said"], turns.map(report))),
  ];
}

/** @param {Turn} turn */
const intent = ({ truncated, calls }) =>
  truncated ? "cut off" : calls.length ? `wants ${counted(calls.length, "call")}` : "answers";

/** @param {Turn} turn */
function report({ agent, turn, usage, context, said }) {
  /** @param {string} fate @param {Cut[]} cuts */
  const lines = (fate, cuts) =>
    cuts.map((cut) => box("div", "", `${fate} turn ${cut.turn}${cut.call ? `, call ${cut.call}` : ""}: ${cut.why}`));
  const sizes = Object.entries(context.tokens).map(([part, tokens]) => `${part} ${tokens}`);
  return [
    `${agent} ${turn}`,
    usage.input_tokens,
    usage.output_tokens,
    box(
      "div",
      "words muted",
      sizes.join(" · "),
      lines("Replaced", context.replaced),
      lines("Dropped", context.dropped),
    ),
    box("span", "words", said),
  ];
}
