// One call: what it was, where its time went, and what it did.

import { box, h, keyed } from "./dom.js";
import { clock, duration, people } from "./format.js";
import { live } from "./live.js";
import {
  address,
  callLink,
  code,
  facts,
  heading,
  notice,
  outcome,
  panel,
  runLink,
  span,
  table,
  tone,
} from "./parts.js";
import { resolver } from "./uncertain.js";
import { callArguments, diffs, result } from "./values.js";

/** @import { Call, FileChange, FileState, Me } from "./api.js" */

const CONTENTS_MS = 10_000;

/** @param {URLSearchParams} query @param {Me} me */
export function call(query, me) {
  const path = `calls/${encodeURIComponent(query.get("id") ?? "")}`;
  const record = live(
    () => path,
    (/** @type {Call} */ found) => page(found, me),
  );
  return [record.element, live(() => `${path}/contents`, contents, { everyMs: CONTENTS_MS, isSteady: true }).element];
}

/** @param {Parameters<typeof diffs>[0] & Parameters<typeof result>[0]} found */
const contents = (found) => [
  found.diffs.length > 0 && panel(found.took_effect ? "Changes" : "What it tried to change", diffs(found)),
  (found.result !== null || found.result_note) && panel("What came back", result(found)),
];

/** Why a person was asked about the call, if one was. @param {Call} one */
export function whyAsked({ decision, reason, concerns }) {
  return (
    decision === "ask" &&
    notice("warn", box("strong", "", concerns?.length ? "The guard asked: " : "It asked: "), reason)
  );
}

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
    whyAsked(one),
    one.state === "uncertain" && keyed("resolver", panel("Did it take effect?", resolver(one, me))),
    box("div", "columns", panel("Arguments", callArguments(one.arguments)), panel("Details", about)),
    one.timeline.length > 0 && panel("Waterfall", waterfall(one)),
    one.files && panel("Files", files(one.files)),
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
