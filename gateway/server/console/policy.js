// Trying a call without making it.

import { request } from "./api.js";
import { box, fill, h } from "./dom.js";
import { count } from "./format.js";
import { troubleOf } from "./health.js";
import { live } from "./live.js";
import { address, badge, code, empty, facts, field, heading, notice, panel, table, tone } from "./parts.js";

/**
 * @typedef {{name: string, groups: string[], groups_known: boolean, groups_from: string, last_seen: ?string}} Subject
 * @typedef {{decision: string, code: ?string, message: ?string, approval: ?string}} Answer
 * @typedef {{id: string, action: string, outcome: string, source?: {file: string, line: number, text: string}}} Rule
 * @typedef {{answer: Answer, decision: string, reason: string, tool: string, principal: Subject, listed: boolean,
 *   limits: string[], checks: string[], rules: Rule[], guard: {concerns: string[]},
 *   output: {max_tokens: number | null, max_bytes: number | null, overflow: string, redactions: string[]}}} Explanation
 */

/** @type {Record<string, string>} */
const VERDICTS = { allow: "It would pass", ask: "It would need approval", deny: "It would be refused" };

/** @param {URLSearchParams} query */
export function policy(query) {
  const tool = h("input", {
    name: "tool",
    required: true,
    list: "tool-names",
    placeholder: "files__read_text_file",
    value: query.get("tool") ?? "",
    autocomplete: "off",
  });
  const [args, names] = [
    h("textarea", { name: "args", rows: 7, required: true, spellcheck: "false" }, "{}"),
    h("datalist", { id: "tool-names" }),
  ];
  const [run, client] = [
    h("input", { name: "run", placeholder: "whose labels count" }),
    h("input", { name: "client", placeholder: "NAME/VERSION" }),
  ];
  const groups = h("textarea", {
    rows: 2,
    placeholder: "One a line. By default, those last seen",
    spellcheck: "false",
  });
  const answer = h(
    "div",
    { class: "stack", "aria-live": "polite" },
    panel(
      "",
      empty(
        "Try a call without making it",
        "You will see which rule decides, and what each of the others makes of it.",
      ),
    ),
  );
  /** @type {HTMLFormElement} */
  const form = h(
    "form",
    { class: "panel", onsubmit: (event) => (event.preventDefault(), explain()) },
    field("Tool", tool),
    names,
    field("Arguments", args),
    box(
      "div",
      "filters",
      field("Principal", h("input", { name: "principal", placeholder: "local", value: query.get("principal") ?? "" })),
      field("Run", run),
      field("Client", client),
    ),
    field("Groups", groups),
    box("div", "row", h("button", { class: "primary" }, "Explain")),
  );
  form.addEventListener("input", () => {
    fill(answer, panel("", empty("The call has changed", "Press Explain for the answer to this one.")));
  });
  /** @param {Error} error */
  const fail = (error) => fill(answer, notice("bad", error.message));
  // The answer is asked for again and again, as a grant can end and a rule can change.
  const explain = () => {
    const fields = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    const given = groups.value.trim() ? { groups: groups.value.trim().split(/\s*\n\s*/) } : {};
    const draw = async (/** @type {Explanation} */ found) => explanation(found, await request("status"));
    fill(answer, live(() => "explain", draw, { body: { ...fields, ...given } }).element);
  };
  const begin = async () => {
    const id = query.get("call");
    if (id) {
      const call = await request(`calls/${encodeURIComponent(id)}`);
      const kept = JSON.stringify(call.arguments ?? {}, null, 2);
      const isWhole = (call.arguments !== null || !call.arguments_bytes) && !kept.includes("-by-toolgate");
      args.value = isWhole ? kept : "";
      if (!isWhole) fill(answer, notice("warn", "The call's arguments were not kept whole, so give them yourself."));
      run.value = call.run;
      client.value = call.client ?? "";
    }
    if (tool.value && args.value) explain();
    fill(
      names,
      (await request("tools")).tools.map((/** @type {{name: string}} */ { name }) => h("option", { value: name })),
    );
  };
  begin().catch(fail);
  return [
    heading("Policy", "The answer that a call would get now, and why. Nothing is sent."),
    box("div", "columns ragged", form, answer),
  ];
}

/** @param {Subject} subject */
function groupsOf({ groups, groups_known, groups_from, last_seen }) {
  const names = [...groups, ...(groups_known ? [] : ["any that the provider left out"])].join(", ") || "none";
  if (last_seen) return `${names} (last seen ${new Date(last_seen).toLocaleString()})`;
  return `${names} (${groups_from})`;
}

/** @param {Explanation} found */
function headline({ answer, decision, reason }) {
  const title = `${VERDICTS[answer.decision]}${answer.code ? ` with ${answer.code}` : ""}: `;
  const isByRules = answer.decision === decision && !answer.approval && [null, "policy_denied"].includes(answer.code);
  const ruling =
    answer.approval && h("a", { href: address("approvals", { id: answer.approval }) }, " See the request.");
  return notice(
    tone(answer.decision),
    box("strong", "", title),
    isByRules ? reason : (answer.message ?? reason),
    ruling,
  );
}

/** @param {Rule} rule */
const ruleText = ({ source, outcome }) =>
  source &&
  panel(
    [code(`${source.file}:${source.line}`), box("span", "muted", ` ${outcome}`)],
    h("pre", { tabindex: 0 }, source.text),
  );

/** @param {Explanation} found @param {import("./api.js").Status} status */
function explanation(found, status) {
  const { answer, decision, reason, tool, principal, listed, limits, checks, rules, guard, output } = found;
  const upstream = status.namespaces.find(({ name }) => tool.startsWith(`${name}__`));
  const trouble = answer.decision !== "deny" && upstream && troubleOf(upstream);
  const rows = rules.map(({ id, action, outcome }) => [
    code(id),
    badge(action),
    box(outcome === "decides" ? "strong" : "span", "words", outcome),
  ]);
  const bounds = [
    output.max_tokens === null ? [] : `${count(output.max_tokens)} tokens`,
    output.max_bytes === null ? [] : `${count(output.max_bytes)} bytes`,
  ].flat();
  const about = facts([
    ["Rules alone", `${decision}: ${reason}`],
    ["Guard", guard.concerns.join("; ")],
    ["Groups", groupsOf(principal)],
    ["Listed", listed && answer.code !== "schema_changed" ? "yes" : "no: the principal cannot see this tool"],
    ["Limits", limits.length > 0 ? `${limits.join(", ")}; only their quotas are tried here` : "none"],
    ["Checks", checks.length > 0 && `${checks.join(", ")}; not asked here, and they may still refuse it`],
    ["Output", bounds.length > 0 ? `${bounds.join(" or ")}, then ${output.overflow}` : "no budget is set"],
    ["Redactions", output.redactions.join(", ") || "none"],
  ]);
  return [
    headline(found),
    trouble && notice(trouble.tone, `But ${trouble.words}`),
    ...rules.map(ruleText),
    panel(
      "Rules",
      rows.length
        ? table(["Rule", "Action", "Outcome"], rows)
        : empty("There are no rules", "The namespace's trust decides."),
    ),
    panel("Also applies", about),
  ];
}
