// What agents have done within some time: the runs, what they changed, what stood in their way, and what was never used.

import { box, h, kept, keyed } from "./dom.js";
import { clock, count, counted, midnight } from "./format.js";
import { live } from "./live.js";
import {
  address,
  badge,
  callLink,
  choices,
  code,
  empty,
  gist,
  heading,
  notice,
  panel,
  runLink,
  table,
} from "./parts.js";
import { fold } from "./values.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {{call: ?string, at: string, run: string, principal: string, tool: string, gist: ?string}} Mention
 * @typedef {{tool: string, state: string, code: ?string, reason: ?string, calls: number, latest: Mention[]}} Group
 * @typedef {{path: string, change: string, calls: number, last: Mention}} ChangedFile
 * @typedef {{approval: string, reason: ?string, answer: string, by: ?string, passed: number, first: Mention}} Question
 * @typedef {{name: string, calls: number, tools: number, tokens: number, unused_tokens: number,
 *   unused: {name: string, tokens: number}[]}} Usage
 * @typedef {{calls: number, read_from: ?string, left_out: number, files: ChangedFile[], changes: Group[],
 *   asked: Question[], refused: Group[], failed: Group[], namespaces: Usage[]}} Report
 * @typedef {{run: string, principal: string, last_call_at: string, calls: number, asked: number, refused: number,
 *   failed: number, uncertain: number, waiting: number, summary: string}} Run
 */

const PACE = { everyMs: 10_000, isSteady: true };
const MOST_MENTIONS = 3;

/** @type {Record<string, {name: string, bounds: () => Record<string, string>}>} */
const PERIODS = {
  today: { name: "Today", bounds: () => ({ since: midnight(0) }) },
  yesterday: { name: "Yesterday", bounds: () => ({ since: midnight(1), until: midnight(0) }) },
  week: { name: "7 days", bounds: () => ({ since: midnight(6) }) },
};

/** @param {URLSearchParams} query Either a `period`, or a `run` with its `principal`. */
export function report(query) {
  const run = query.get("run");
  const period = Object.keys(PERIODS).find((known) => known === query.get("period")) ?? "today";
  const wholeRun = { run: run ?? "", principal: query.get("principal") ?? "", since: "1970-01-01" };
  const filter = () => new URLSearchParams(run ? wholeRun : PERIODS[period].bounds());
  const periods = Object.entries(PERIODS).map(
    /** @returns {[string, string, boolean]} */
    ([key, { name }]) => [name, address("report", { period: key }), !run && key === period],
  );
  return [
    heading(
      run ? `Report of run ${run}` : "Report",
      "What was changed, asked and refused, and what was never used.",
      choices(periods),
    ),
    live(() => `runs?${filter()}`, runs, PACE).element,
    live(() => `report?${filter()}`, summary, PACE).element,
  ];
}

/** @param {{runs: Run[], more: boolean}} answer */
function runs({ runs: all, more }) {
  if (!all.length) return panel("", empty("No calls in this time"));
  /** @param {number} number */
  const ifAny = (number) => number > 0 && count(number);
  const rows = all.map((one) => [
    box("span", "muted time", clock(one.last_call_at, false)),
    [box("span", "short", runLink(one)), box("span", "muted", one.principal)],
    box(
      "span",
      "words",
      one.summary,
      " ",
      one.uncertain > 0 && badge("uncertain", `${one.uncertain} uncertain`),
      " ",
      one.waiting > 0 && badge("waiting", `${one.waiting} waiting`),
    ),
    count(one.calls),
    ifAny(one.asked),
    ifAny(one.refused),
    ifAny(one.failed),
  ]);
  const titles = ["Last call", "Run", "What it did", "Calls>", "Asked>", "Refused>", "Failed>"];
  const keys = all.map((one) => `${one.principal} ${one.run}`);
  return panel(
    more ? `The latest ${counted(all.length, "run")}, of more` : counted(all.length, "run"),
    table(titles, rows, keys),
  );
}

/** @param {string} title @param {string[]} titles @param {Child[][]} rows */
const section = (title, titles, rows) => rows.length > 0 && keyed(title, panel(title, table(titles, rows)));

/** @param {Mention} one */
function mention({ call, at, gist: words }) {
  const line = [box("span", "muted time", clock(at, false)), gist(words ?? "(arguments not recorded)")];
  return box("div", "mention", call ? callLink(call, line) : line);
}

/** @param {Group} group */
function groupRow({ tool, state, code: error, reason, calls, latest }) {
  const all = h("a", { href: address("calls", { tool, state, code: error ?? "" }), class: "muted" }, "All such calls");
  return [
    [
      code(tool || "(no name)"),
      state !== "succeeded" && box("div", "outcome", badge(state), box("span", "muted", error)),
    ],
    [box("span", "words clipped", reason), ...latest.slice(-MOST_MENTIONS).map(mention), calls > MOST_MENTIONS && all],
    count(calls),
  ];
}

/** @param {ChangedFile} file */
const fileRow = ({ path, change, calls, last }) => [
  callLink(last.call ?? "", box("code", "words", path)),
  badge(change),
  box("span", "short", runLink(last)),
  count(calls),
];

/** @param {Question} question */
const questionRow = ({ first, reason, answer, by, passed }) => [
  code(first.tool),
  [box("span", "words clipped", reason), mention(first)],
  box(
    "span",
    "marks",
    badge(answer),
    by && box("span", "muted", `by ${by}${passed > 1 ? `, for ${passed} calls` : ""}`),
  ),
];

/** @param {Usage} usage */
function usageRow({ name, calls, tools, tokens, unused, unused_tokens }) {
  const title =
    calls === 0 ? `The whole server, ${counted(tools, "tool")}` : `${unused.length} of ${counted(tools, "tool")}`;
  const names = () =>
    unused.map((tool) => box("div", "", code(tool.name), box("span", "muted", ` ${count(tool.tokens)} tokens`)));
  return [name, kept(`${name} ${unused.length}`, fold(title, names)), count(unused_tokens), count(tokens)];
}

/** @param {Report} found */
function summary({ read_from, left_out, files, changes, asked, refused, failed, namespaces }) {
  const groups = ["Tool", "Latest", "Calls>"];
  const wasteful = namespaces.filter((usage) => usage.unused.length > 0);
  return [
    read_from &&
      notice(
        "warn",
        `There are too many calls for this page, so it begins at ${clock(read_from)}. `,
        code("toolgate report"),
        " reads them all.",
      ),
    left_out > 0 && notice("warn", `These lists have no room for ${count(left_out)} more. Choose a shorter time.`),
    section("Files changed", ["Path", "Change", "Last in", "Calls>"], files.map(fileRow)),
    section("Other changes", groups, changes.map(groupRow)),
    section("Asked", ["Tool", "Why", "Answer"], asked.map(questionRow)),
    section("Refused", groups, refused.map(groupRow)),
    section("Failed", groups, failed.map(groupRow)),
    section("Never used", ["Server", "Tools", "Their tokens>", "Of all its tools>"], wasteful.map(usageRow)),
  ];
}
