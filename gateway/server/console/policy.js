import { request } from "./api.js";
import { box, fill, h } from "./dom.js";
import { count } from "./format.js";
import { badge, code, empty, facts, field, heading, notice, panel, table, tone } from "./parts.js";

/**
 * @typedef {{name: string, groups: string[], groups_known: boolean, groups_from: string, last_seen: ?string}} Subject
 * @typedef {{decision: string, reason: string, principal: Subject, listed: boolean, limits: string[], rules: {id: string, action: string, outcome: string}[],
 *   output: {max_tokens: number | null, max_bytes: number | null, overflow: string, redactions: string[]}}} Explanation
 */

/** @type {Record<string, string>} */
const VERDICTS = { allow: "It would pass", ask: "It would need approval", deny: "It would be denied" };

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
    h("textarea", { name: "args", rows: 7, spellcheck: "false" }, "{}"),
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
  /** @param {Error} error */
  const fail = (error) => fill(answer, notice("bad", error.message));
  const explain = () => {
    const body = Object.fromEntries([...new FormData(form)].filter(([, value]) => value));
    const given = groups.value.trim() ? { groups: groups.value.trim().split(/\s*\n\s*/) } : {};
    return request("explain", { body: { ...body, ...given } }).then((found) => fill(answer, explanation(found)), fail);
  };
  const begin = async () => {
    const id = query.get("call");
    if (id) {
      const call = await request(`calls/${encodeURIComponent(id)}`);
      [args.value, run.value, client.value] = [
        JSON.stringify(call.arguments ?? {}, null, 2),
        call.run,
        call.client ?? "",
      ];
    }
    if (tool.value) await explain();
    fill(
      names,
      (await request("tools")).tools.map((/** @type {{name: string}} */ { name }) => h("option", { value: name })),
    );
  };
  begin().catch(fail);
  return [
    heading("Policy", "What the rules in force now make of a call. Nothing is sent."),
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
function explanation({ decision, reason, principal, listed, limits, rules, output }) {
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
    ["Groups", groupsOf(principal)],
    ["Listed", listed ? "yes" : "no: the principal cannot see this tool"],
    ["Limits", limits.join(", ") || "none"],
    ["Output", bounds.length > 0 ? `${bounds.join(" or ")}, then ${output.overflow}` : "no budget is set"],
    ["Redactions", output.redactions.join(", ") || "none"],
  ]);
  return [
    notice(tone(decision), box("strong", "", `${VERDICTS[decision]}: `), reason),
    panel(
      "Rules",
      rows.length
        ? table(["Rule", "Action", "Outcome"], rows)
        : empty("There are no rules", "The namespace's trust decides."),
    ),
    panel("Also applies", about),
  ];
}
