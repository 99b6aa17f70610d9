// Shows arguments, results and diffs as a person reads them: text as text, and what is long folded.

import { box, fill, h, kept } from "./dom.js";
import { count, counted } from "./format.js";
import { notice } from "./parts.js";

/** @import { Child } from "./dom.js" */

const MOST_OPEN_LINES = 8;
const MOST_OPEN_CHARS = 600;
const MOST_OPEN_ITEMS = 30;
/** What is nested deeper is shown by its path, as there is no room to indent it. */
const MOST_LEVELS = 3;
const ENDS_CHARS = 50;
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
    return fold([size, box("span", "muted", ends(words))], whole);
  }
  if (lines.length > 1) return whole();
  return box("span", "text", NEEDS_QUOTES.test(words) ? JSON.stringify(words) : words);
}

/** The start and the end of a text, so that no run of spaces can hide what follows it. @param {string} words */
function ends(words) {
  const line = words.replace(/\s+/g, " ").trim();
  return line.length > 2 * ENDS_CHARS ? `${line.slice(0, ENDS_CHARS)} … ${line.slice(-ENDS_CHARS)}` : line;
}

/**
 * The members of an object or a list, each with a name that can pass for no other.
 * @param {unknown} value
 * @returns {[string, unknown][]}
 */
function membersOf(value) {
  // A number whose digits have been kept is an object too.
  if (typeof value !== "object" || value === null || Reflect.get(JSON, "isRawJSON")?.(value)) return [];
  if (Array.isArray(value)) return value.map((member, index) => [`[${index}]`, member]);
  return Object.entries(value).map(([key, member]) => [/^[\w$@-]+$/.test(key) ? key : JSON.stringify(key), member]);
}

/** @param {[string, unknown]} member @returns {[string, unknown][]} All that is within it, each by its path. */
function leavesOf([path, value]) {
  const members = membersOf(value);
  if (!members.length) return [[path, value]];
  return members.flatMap(([name, member]) => leavesOf([`${path}${name.startsWith("[") ? "" : "."}${name}`, member]));
}

/**
 * @param {unknown} value Any JSON value.
 * @param {number} level The first is never folded, so that the name of no argument is out of sight.
 * @returns {HTMLElement}
 */
function tree(value, level) {
  if (typeof value === "string") return text(value);
  const members = level < MOST_LEVELS ? membersOf(value) : membersOf(value).flatMap(leavesOf);
  if (!members.length) return box("span", "literal", JSON.stringify(value));
  /** @param {[string, unknown]} member */
  const row = ([name, member]) => box("div", "", box("dt", "", name), box("dd", "", tree(member, level + 1)));
  const whole = () => box("dl", "tree", members.map(row));
  return level > 1 && members.length > MOST_OPEN_ITEMS ? fold(counted(members.length, "value"), whole) : whole();
}

/** @param {unknown} value A call's arguments, or null if none were kept. */
export function callArguments(value) {
  return kept(
    "arguments",
    box("div", "values", value === null ? box("p", "muted", "None were kept.") : tree(value, 1)),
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

/** @param {{diffs: {diff: string, notes: string[]}[], took_effect: boolean}} contents */
export function diffs(contents) {
  const caveat = !contents.took_effect && contents.diffs.length > 0;
  return [
    caveat && notice("warn", "This is what it meant to change. It is not known to have done so."),
    ...contents.diffs.map((one) => diff(one.diff, one.notes)),
  ].filter(Boolean);
}

/** What came back. @param {{result: ?string, result_note: ?string}} contents */
export const result = (contents) => [
  contents.result !== null && box("div", "values", text(contents.result)),
  contents.result_note && box("p", "muted", contents.result_note),
];
