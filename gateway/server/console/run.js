// One run: its steps in the order that they began.

import { request } from "./api.js";
import { whyAsked } from "./call.js";
import { box, h, kept, keyed } from "./dom.js";
import { clock, counted, duration, micros } from "./format.js";
import { live } from "./live.js";
import {
  address,
  badge,
  callLink,
  code,
  empty,
  gist,
  heading,
  notice,
  outcome,
  panel,
  span,
  table,
  tone,
} from "./parts.js";
import { current } from "./rulings.js";
import { callArguments, diffs, fold, result } from "./values.js";

/** @import { Call, Cut, OngoingCall, Page, Turn } from "./api.js" */
/** @import { Child } from "./dom.js" */

const MOST = 500;
/** The diffs of so many writes are shown unasked. */
const MOST_OPEN = 20;

/** @type {Record<string, string>} */
const WAITS = {
  approval: "for approval",
  start: "for its server to start",
  turn: "for its turn",
};

/** @param {URLSearchParams} query */
export function run(query) {
  const filter = { run: query.get("run") ?? "", principal: query.get("principal") ?? "" };
  return live(
    () => `calls?limit=${MOST}&${new URLSearchParams(filter)}`,
    (/** @type {Page} */ page) => timeline(page, filter),
  ).element;
}

/** @param {Page} page @param {{run: string, principal: string}} filter */
function timeline({ calls, next, turns, ongoing }, filter) {
  const recorded = new Set(calls.map((call) => call.id));
  const unrecorded = ongoing.filter((call) => !recorded.has(call.id));
  const parts = [...calls, ...unrecorded, ...turns].toSorted((a, b) => micros(a.started_at) - micros(b.started_at));
  if (!parts.length) return panel("", empty("No such run", "Give the whole name of a run."));
  /** @param {Call | OngoingCall | Turn} part */
  const start = (part) => micros(part.started_at) - micros(parts[0].started_at);
  /** @param {Call | OngoingCall | Turn} part */
  const length = (part) => ("duration_us" in part ? (part.duration_us ?? 0) : 0);
  const all = Math.max(...parts.map((part) => start(part) + length(part)));
  const opened = new Set(calls.filter((call) => call.files && call.state === "succeeded").slice(-MOST_OPEN));
  const steps = parts.map((part) => {
    const hasEnded = "duration_us" in part;
    const bar = (/** @type {string} */ kind) =>
      span(start(part), hasEnded ? length(part) : all - start(part), all, kind);
    if ("turn" in part) return turnStep(part, bar("info"));
    return "awaits" in part ? ongoingStep(part, bar("info")) : callStep(part, bar(tone(part.state)), opened.has(part));
  });
  const principals = [...new Set(parts.map((part) => part.principal))].join(", ");
  const writes = [...calls, ...unrecorded].filter(isWrite).length;
  return [
    heading(
      `Run ${filter.run}`,
      `${counted(calls.length + unrecorded.length, "call")} by ${principals}, ${writes} of them to change something, from ${clock(parts[0].started_at)}`,
      h("a", { class: "button", href: address("report", filter) }, "Sum it up"),
    ),
    next &&
      notice("info", `These are its last ${MOST} calls. `, h("a", { href: address("calls", filter) }, "List them all")),
    keyed("steps", panel("", box("ol", "steps", steps))),
    turns.length > 0 && panel("Model turns", table(["Turn", "In>", "Out>", "Context", "Said"], turns.map(turnRow))),
  ];
}

/** @param {{effect?: string}} call */
const isWrite = ({ effect }) => effect !== undefined && effect !== "read";

/** @param {string} key @param {string} time @param {Child} what @param {Child} state @param {Child} bar @param {Child[]} body */
const step = (key, time, what, state, bar, ...body) =>
  keyed(
    key,
    box(
      "li",
      "",
      box("span", "muted time", clock(time)),
      box("div", "what", box("div", "outcome", what), ...body),
      box("div", "how", state, bar),
    ),
  );

/** @param {OngoingCall} call @param {Child} bar */
function ongoingStep(call, bar) {
  const cause = call.approval
    ? h("a", { href: address("approvals", { id: call.approval }) }, WAITS.approval)
    : WAITS[call.awaits];
  const state = box("span", "outcome", badge(cause ? "waiting" : "running"), box("span", "muted", cause));
  return step(
    call.id,
    call.started_at,
    [code(call.tool), isWrite(call) && badge(call.effect)],
    state,
    bar,
    gist(call.gist),
    call.approval &&
      kept(
        call.approval,
        fold("Why it asks", () => reasonOf(call.approval ?? ""), true),
      ),
  );
}

/** @param {string} id A request's. */
const reasonOf = async (id) => notice("warn", (await current(id))?.reason ?? "Its request has expired.");

/** @param {Call} call @param {Child} bar @param {boolean} isOpen */
function callStep(call, bar, isOpen) {
  const title = [
    callLink(call.id, code(call.tool || "(no name)")),
    isWrite(call) && badge(call.effect ?? ""),
    box("span", "muted", `step ${call.step}`),
  ];
  const isRunning = call.state === "started";
  // A client that asks its user itself says nothing more until it has run the call.
  const isLeftToClient = call.decision === "ask" && !call.approval?.approved_by?.length;
  const state = box(
    "div",
    "outcome",
    isRunning
      ? badge(isLeftToClient ? "waiting" : "running")
      : [outcome(call), box("span", "muted time", duration(call.duration_us))],
  );
  const changes =
    call.files && fold(`Its changes to ${counted(call.files.length, "file")}`, () => changedFiles(call), isOpen);
  return step(
    call.id,
    call.started_at,
    title,
    state,
    bar,
    gist(call.gist),
    whyAsked(call),
    call.message && call.code !== "approval_required" && box("span", "words fault clipped", call.message),
    changes && !isRunning && kept(`changes ${call.state}`, changes),
    kept(
      call.state,
      fold("Arguments and result", () => exchange(call)),
    ),
  );
}

/** @param {Call} call */
async function changedFiles(call) {
  const shown = diffs(await request(`calls/${call.id}/contents`));
  const paths = (call.files ?? []).map((file) => box("code", "words", file.path));
  return shown.length === paths.length ? shown : [...paths, ...shown];
}

/** @param {Call} call */
async function exchange(call) {
  const [whole, contents] = await Promise.all([request(`calls/${call.id}`), request(`calls/${call.id}/contents`)]);
  const cameBack = result(contents);
  return [
    callArguments(whole.arguments),
    ...(call.files ? [] : diffs(contents)),
    cameBack.some(Boolean) && box("h3", "", "What came back"),
    ...cameBack,
  ];
}

/** @param {Turn} turn @param {Child} bar */
function turnStep(turn, bar) {
  const { agent, truncated, calls } = turn;
  const intent = truncated ? "cut off" : calls.length ? `wants ${counted(calls.length, "call")}` : "answers";
  const name = `${agent}, turn ${turn.turn}`;
  return step(
    `${name} ${turn.started_at}`,
    turn.started_at,
    name,
    box("span", "muted", `${intent} · ${duration(turn.duration_us)}`),
    bar,
  );
}

/** @param {Turn} turn */
function turnRow({ agent, turn, usage, context, said }) {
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
