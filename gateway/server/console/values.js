// Shows arguments, results and diffs as a person reads them: text as text, and what is long folded.

import { box, fill, h, kept } from "./dom.js";
import { count, counted } from "./format.js";
import { notice } from "./parts.js";

/** @import { Child } from "./dom.js" */

const MOST_OPEN_LINES = 8;
const MOST_OPEN_CHARS = 600;
const MOST_OPEN_ITEMS = 30;
/** Without quotes, such a text would pass for another kind of value, or hide its own ends. */
const NEEDS_QUOTES = /^$|^[\s"]|\s$|^(true|false|null|\[\]|\{\}|-?\d[\d.eE+-]*)$/;

/**
 * Its content is made when it is first opened.
 * @param {Child} summary @param {() => Child | Promise<Child>} make @param {boolean} isOpen
 */
export function fold(summary, make, isOpen = false) {
  const body = box("div", "stack");
  let isMade = false;
  const ontoggle = async () => {
    if (isMade || !details.open) return;
    isMade = true;
    try {
      fill(body, await make());
    } catch (error) {
      isMade = false;
      fill(body, notice("bad", error instanceof Error && error.message));
    }
  };
  /** @type {HTMLDetailsElement} */
  const details = h("details", { open: isOpen, ontoggle }, box("summary", "", summary), body);
  return details;
}

/** @param {string} words */
export function text(words) {
  const lines = words.replace(/\n$/, "").split("\n");
  const whole = () => h("pre", { tabindex: 0 }, words);
  if (lines.length > MOST_OPEN_LINES || words.length > MOST_OPEN_CHARS) {
    const size = `${counted(lines.length, "line")}, ${count(words.length)} characters: `;
    return fold([size, box("span", "muted", `${words.trimStart().split("\n", 1)[0].slice(0, 60)}…`)], whole);
  }
  if (lines.length > 1) return whole();
  return box("span", "text", NEEDS_QUOTES.test(words) ? JSON.stringify(words) : words);
}

/**
 * @param {unknown} value Any JSON value.
 * @param {boolean} mayFold Not so for the arguments themselves, none of whose names may be out of sight.
 * @returns {HTMLElement}
 */
function tree(value, mayFold = true) {
  if (typeof value === "string") return text(value);
  // A number whose digits have been kept is an object too.
  const isNested = typeof value === "object" && value !== null && !Reflect.get(JSON, "isRawJSON")?.(value);
  const members = isNested ? Object.entries(value) : [];
  if (!members.length) return box("span", "literal", JSON.stringify(value));
  const isList = Array.isArray(value);
  const whole = () =>
    box(
      "dl",
      isList ? "tree list" : "tree",
      members.map(([key, member]) =>
        box("div", "", box("dt", "", isList ? `${Number(key) + 1}.` : key), box("dd", "", tree(member))),
      ),
    );
  const isLong = mayFold && members.length > MOST_OPEN_ITEMS;
  return isLong ? fold(counted(members.length, isList ? "item" : "field"), whole) : whole();
}

/** @param {unknown} value A call's arguments, or null if none were kept. */
export function callArguments(value) {
  return kept(
    "arguments",
    box("div", "values", value === null ? box("p", "muted", "None were kept.") : tree(value, false)),
  );
}

/** @param {string} unified A diff whose first two lines name the file. @param {string[]} notes */
export function diff(unified, notes) {
  const lines = unified.split(/(?<=\n)/).map((line, index) => {
    if (index < 2 || line.startsWith("@@")) return box("span", "muted", line);
    return line.startsWith("+") ? box("ins", "", line) : line.startsWith("-") ? box("del", "", line) : line;
  });
  const changed = (/** @type {string} */ tag) =>
    lines.filter((line) => line instanceof Node && line.nodeName === tag).length;
  const size = `${counted(changed("INS"), "line")} added, ${count(changed("DEL"))} removed.`;
  return box(
    "div",
    "change",
    h("pre", { class: "patch", tabindex: 0 }, lines),
    box("p", "muted", [size, ...notes].join(" ")),
  );
}

/** @param {{diffs: {diff: string, notes: string[]}[]}} contents */
export const diffs = (contents) => contents.diffs.map((one) => diff(one.diff, one.notes));

/** What came back. @param {{result: ?string, result_note: ?string}} contents */
export const result = (contents) => [
  contents.result !== null && box("div", "values", text(contents.result)),
  contents.result_note && box("p", "muted", contents.result_note),
];
