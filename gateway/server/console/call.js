import { box, h } from "./dom.js";
import { clock, duration, people } from "./format.js";
import {
  address,
  callLink,
  code,
  facts,
  heading,
  json,
  live,
  notice,
  outcome,
  panel,
  runLink,
  span,
  table,
  tone,
} from "./parts.js";
import { resolver } from "./uncertain.js";

/** @import { Call, FileChange, FileState, Me } from "./api.js" */

/** @param {URLSearchParams} query @param {Me} me */
export const call = (query, me) =>
  live(
    () => `calls/${encodeURIComponent(query.get("id") ?? "")}`,
    (/** @type {Call} */ found) => page(found, me),
  ).element;

/** @param {Call} one @param {Me} me */
function page(one, me) {
  const explain = address("policy", { tool: one.tool, principal: one.principal, call: one.id });
  const about = facts([
    ["Run", [runLink(one), `, step ${one.step}`]],
    ["Principal", one.principal],
    ["Client", one.client],
    ["Effect", one.effect],
    ["Rule", one.rule && code(one.rule)],
    ["Approved by", people(one.approval?.approved_by ?? [])],
    ["Sandbox", one.sandbox],
    ["In place of", one.fallback_for && callLink(one.fallback_for)],
    ["Replay of", one.replay_of && callLink(one.replay_of)],
    ["Kept result", one.artifact && code(`toolgate ledger artifact ${one.id}`)],
    ["Undoes", one.undoes && code(one.undoes)],
    ["Files not kept", one.files_omitted],
    ["To undo", one.files && code(`toolgate undo ${one.id}`)],
    ["Resolved", one.resolution && `by ${one.resolution.by}${one.resolution.note ? `: ${one.resolution.note}` : ""}`],
    ["Trace", code(one.trace_id)],
  ]);
  return [
    heading(
      code(one.tool || "(no name)"),
      [code(one.id), ` · ${clock(one.started_at)} · ${duration(one.duration_us)}`],
      outcome(one),
      h("a", { class: "button", href: explain }, "Explain"),
    ),
    one.message && notice(tone(one.state), box("strong", "", `At ${one.stage}: `), one.message),
    one.state === "uncertain" && panel("Did it take effect?", resolver(one, me)),
    one.timeline.length > 0 && panel("Waterfall", waterfall(one)),
    one.files && panel("Files", files(one.files)),
    box(
      "div",
      "columns",
      panel("Arguments", one.arguments === null ? box("p", "muted", "None were kept.") : json(one.arguments)),
      panel("Details", about),
    ),
  ];
}

/** @param {FileChange[]} changes */
function files(changes) {
  /** @param {FileState} state */
  const brief = ({ kind, hash, target }) => (hash ? code(hash.slice(0, 19)) : target ? `link to ${target}` : kind);
  const rows = changes.map(({ path, before, after, unconfirmed, not_kept }) => [
    box("code", "words", path),
    brief(before),
    after && !unconfirmed ? brief(after) : "not known",
    not_kept && box("span", "words muted", `Not kept, as ${not_kept}`),
  ]);
  return table(["Path", "Before", "After", ""], rows);
}

/** @param {Call} one */
function waterfall(one) {
  const all = one.duration_us ?? Math.max(...one.timeline.map((part) => part.start_us));
  let attempts = 0;
  const rows = one.timeline.map((part) => {
    const isAttempt = part.name === "attempt";
    const name = isAttempt ? `attempt ${++attempts}` : part.name;
    const kind = part.fault ? "bad" : isAttempt ? "good" : part.name === "approval" ? "warn" : "info";
    return [
      box("span", isAttempt ? "time inner" : "time", part.call ? callLink(part.call, name) : name),
      span(part.start_us, part.duration_us, all, kind),
      duration(part.duration_us),
      box("span", part.fault ? "words fault" : "words muted", part.note),
    ];
  });
  return table(["Stage", "", "Time>", "Outcome"], rows);
}
