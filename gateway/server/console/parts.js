// What several pages are made of.

import { watch } from "./api.js";
import { box, fill, h } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Call } from "./api.js" */

const TONES = {
  good: ["succeeded", "up", "allow", "trusted", "guarded"],
  warn: ["refused", "ask", "write", "starting", "untrusted", "changed", "new", "half_open"],
  bad: ["failed", "down", "deny", "destructive", "open", "removed", "damaged", "blocked"],
  doubt: ["uncertain"],
  info: ["started", "reviewed"],
};

/** @param {string} word */
export const tone = (word) => Object.entries(TONES).find(([, words]) => words.includes(word))?.[0] ?? "plain";

/** @param {string} word */
export const badge = (word, text = word) => box("span", `badge ${tone(word)}`, text);

/** @param {Child} text */
export const code = (text) => box("code", "", text);

/** @param {unknown} value */
export const json = (value) => h("pre", { tabindex: 0 }, JSON.stringify(value, null, 2));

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

/** A title that ends in `>` is for a column of numbers. @param {string[]} titles @param {Child[][]} rows */
export function table(titles, rows) {
  const kinds = titles.map((title) => (title.endsWith(">") ? "number" : ""));
  const head = titles.map((title, column) => box("th", kinds[column], title.replace(">", "")));
  const body = rows.map((row) =>
    box(
      "tr",
      "",
      row.map((cell, column) => box("td", kinds[column], cell)),
    ),
  );
  return box("div", "scroll", box("table", "", box("thead", "", box("tr", "", head)), box("tbody", "", body)));
}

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

/** @param {string} words */
export function toast(words, kind = "good") {
  const message = box("div", `toast ${kind}`, words);
  document.querySelector(".toasts")?.append(message);
  setTimeout(() => message.remove(), 5000);
}

/**
 * A button whose `act` says what it did.
 * @param {string} label @param {string} kind @param {boolean} isAllowed @param {() => Promise<string>} act
 */
export function action(label, kind, isAllowed, act) {
  const title = isAllowed ? undefined : "Your role does not allow this";
  const button = h("button", { type: "button", class: kind, disabled: !isAllowed, title }, label);
  button.addEventListener("click", async (event) => {
    // The second click of two would land on the card that has moved up.
    if (event.detail > 1) return;
    button.disabled = true;
    await act().then(toast, (error) => toast(error.message, "bad"));
    button.disabled = false;
    dispatchEvent(new Event("acted"));
  });
  return button;
}

/**
 * A part of a page that follows an answer of the API. It is drawn with what `draw` returns.
 * @template T
 * @param {() => string} path
 * @param {(answer: T) => Child} draw
 */
export function live(path, draw) {
  const element = h("div", { class: "stack live" }, box("p", "muted loading", "Loading…"));
  /** @type {Leaves} */
  let shown = [];
  /** @param {Child} content */
  const show = (content) => {
    const next = [content].flat();
    if (next.length !== shown.length || next.some((part, index) => part !== shown[index])) fill(element, next);
    shown = next;
  };
  const refresh = watch(
    element,
    path,
    (/** @type {T} */ answer) => show(draw(answer)),
    (error) => show(notice("bad", error.message)),
  );
  element.addEventListener("refresh", refresh);
  return { element, refresh };
}

/** @typedef {import("./dom.js").Leaf[]} Leaves */
