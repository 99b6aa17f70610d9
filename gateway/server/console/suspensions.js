// Stopping a tool, a namespace or a principal at once, and lifting that.

import { action, confirmed } from "./actions.js";
import { request } from "./api.js";
import { box, h } from "./dom.js";
import { live } from "./live.js";
import { badge, code, field, panel, table } from "./parts.js";

/** @typedef {{kind: string, name: string, by: string, reason: ?string}} Suspension */

const KINDS = ["tool", "namespace", "principal"];

/** @param {string} kind @param {string} name */
const path = (kind, name) => `suspensions/${kind}/${encodeURIComponent(name)}`;

/** Asks what to suspend, and does it. @param {string} tool The one that is proposed, if any. */
export async function suspend(tool = "") {
  const kind = h(
    "select",
    {},
    KINDS.map((value) => h("option", {}, value)),
  );
  const name = h("input", { value: tool, required: true, autocomplete: "off", spellcheck: "false" });
  const reason = h("input", { maxlength: 500 });
  const isWanted = await confirmed(
    "Suspend",
    "Suspend",
    box("p", "", "Its calls are refused at once by every gateway, until someone resumes it."),
    field("Kind", kind),
    field("Name", name),
    field("Reason (optional)", reason),
  );
  if (!isWanted) return undefined;
  /** @type {Suspension} */
  const made = await request(path(kind.value, name.value.trim()), { method: "PUT", body: { reason: reason.value } });
  return `The ${made.kind} ${made.name} is suspended`;
}

/** @param {Suspension} one */
async function resume({ kind, name, by, reason }) {
  const history = box("p", "words", `It was suspended by ${by}${reason ? `: ${reason}` : "."}`);
  if (!(await confirmed(`Resume the ${kind} ${name}?`, "Resume", history))) return undefined;
  await request(path(kind, name), { method: "DELETE" });
  return `The ${kind} ${name} is resumed`;
}

/** @param {boolean} mayResume */
export function suspensionList(mayResume) {
  /** @param {{suspensions: Suspension[]}} answer */
  const draw = ({ suspensions }) => {
    const rows = suspensions.map((one) => [
      box("span", "outcome", badge("", one.kind), code(one.name)),
      box("span", "words muted", `by ${one.by}${one.reason ? `: ${one.reason}` : ""}`),
      action("Resume…", "small", mayResume, () => resume(one)),
    ]);
    const keys = suspensions.map(({ kind, name }) => `${kind} ${name}`);
    return rows.length > 0 && panel("Suspended", table(["What", "Why", ">"], rows, keys));
  };
  return live(() => "suspensions", draw).element;
}
