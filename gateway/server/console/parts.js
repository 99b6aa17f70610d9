// What several pages are made of.

import { box, h, keyed } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Call } from "./api.js" */

const TONES = {
  good: ["succeeded", "up", "allow", "trusted", "guarded", "approved", "created"],
  warn: ["refused", "ask", "write", "starting", "untrusted", "changed", "new", "half_open", "waiting", "unanswered"],
  bad: ["failed", "down", "deny", "destructive", "open", "removed", "damaged", "blocked", "rejected", "suspended"],
  doubt: ["uncertain"],
  info: ["started", "running", "reviewed"],
};

/** @param {string} word */
export const tone = (word) => Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "plain";

/** @param {string} word */
export const badge = (word, text = word) => box("span", `badge ${tone(word)}`, text);

/** @param {Child} text */
export const code = (text) => box("code", "", text);

/** A call's arguments in one line. @param {?string | undefined} text */
export const gist = (text) => box("code", "gist muted", text);

/** @param {string} page @param {Record<string, string>} query */
export const address = (page, query = {}) => `#/${page}?${new URLSearchParams(query)}`.replace(/\?$/, "");

/** @param {string} id @param {Child} text */
export const callLink = (id, text = code(id)) => h("a", { href: address("call", { id }) }, text);

/** @param {{run: string, principal: string}} call */
export const runLink = ({ run, principal }) => h("a", { href: address("run", { run, principal }) }, run);

/** @param {Call} call */
export const outcome = (call) =>
  box("span", "outcome", badge(call.state), call.code && box("span", "muted", call.code));

/** @type {(title: Child, about: Child, ...tools: Child[]) => HTMLElement} */
export const heading = (title, about, ...tools) =>
  box("header", "heading", box("div", "", box("h1", "", title), box("p", "muted", about)), box("div", "row", ...tools));

/** @type {(title: Child, ...content: Child[]) => HTMLElement} */
export const panel = (title, ...content) => box("section", "panel", title && box("h2", "", title), ...content);

/** @type {(title: string, ...help: Child[]) => HTMLElement} */
export const empty = (title, ...help) => box("div", "empty", box("strong", "", title), box("p", "muted", ...help));

/** @type {(kind: string, ...words: Child[]) => HTMLElement} */
export const notice = (kind, ...words) => h("p", { class: `notice ${kind}`, role: "status" }, ...words);

/**
 * On a narrow screen each row becomes a block.
 * @param {string[]} titles One that ends in `>` is for a column of numbers.
 * @param {Child[][]} rows
 * @param {string[]} keys Of the rows, where those can change places.
 */
export function table(titles, rows, keys = []) {
  const kinds = titles.map((title) => (title.endsWith(">") ? "number" : undefined));
  const labels = titles.map((title) => title.replace(">", ""));
  const head = labels.map((label, column) => h("th", { class: kinds[column] }, label));
  const body = rows.map((row, index) => {
    const cells = row.map((cell, column) => h("td", { class: kinds[column], "data-label": labels[column] }, cell));
    return keyed(keys[index] ?? "", box("tr", "", cells));
  });
  return box("div", "scroll", box("table", "", box("thead", "", box("tr", "", head)), box("tbody", "", body)));
}

/** Links of which one is chosen. @param {[string, string, boolean][]} all Each one's name and address. */
export const choices = (all) =>
  box(
    "div",
    "choices",
    all.map(([name, href, isChosen]) => h("a", { href, "aria-current": isChosen && "true" }, name)),
  );

/** Those without a value are left out. @param {[string, Child][]} pairs */
export const facts = (pairs) =>
  box(
    "dl",
    "facts",
    pairs
      .filter(([, value]) => value)
      .map(([name, value]) => box("div", "", box("dt", "", name), box("dd", "", value))),
  );

/** @type {(start: number, length: number, all: number, kind: string) => HTMLElement} */
export const span = (start, length, all, kind) =>
  box("div", "track", h("span", { class: kind, "--start": start / (all || 1), "--length": length / (all || 1) }));

/** @param {string} label @param {HTMLElement} input */
export const field = (label, input) => box("label", "field", box("span", "", label), input);
