// The frame around the pages: navigation, search, the theme and the keyboard.

import { toast } from "./actions.js";
import { request } from "./api.js";
import { approvals } from "./approvals.js";
import { statusBar } from "./bar.js";
import { call } from "./call.js";
import { calls } from "./calls.js";
import { box, fill, h, svg, update } from "./dom.js";
import { grants } from "./grants.js";
import { live, togglePause } from "./live.js";
import { overview } from "./overview.js";
import { address, facts } from "./parts.js";
import { policy } from "./policy.js";
import { report } from "./report.js";
import { currentPage, route } from "./router.js";
import { run } from "./run.js";
import { tools } from "./tools.js";
import { uncertain } from "./uncertain.js";

/** @import { Me, Status } from "./api.js" */

/** A longer text is cut, as it must fit into an address. */
const MOST_ERROR_CHARS = 1000;

/** @type {Map<string, (query: URLSearchParams, me: Me) => import("./dom.js").Child>} */
const PAGES = new Map(Object.entries({ calls, call, run, approvals, uncertain, tools, policy, report, grants }));

/** @type {{page: string, name: string, icon: string, waiting?: "approvals" | "uncertain" | "drift"}[]} */
const MENU = [
  { page: "", name: "Overview", icon: "M3 13V8M8 13V3M13 13V6" },
  { page: "calls", name: "Calls", icon: "M1.5 8h3l2-5 3 10 2-5h3" },
  { page: "approvals", name: "Approvals", icon: "M2.5 8.5l3.5 3.5 7.5-8", waiting: "approvals" },
  {
    page: "uncertain",
    name: "Uncertain",
    icon: "M5 5.5a3 3 0 1 1 4 2.8c-.7.3-1 .9-1 1.7M8 13.3v.2",
    waiting: "uncertain",
  },
  {
    page: "tools",
    name: "Tools",
    icon: "M2.5 2.5h4v4h-4zM9.5 2.5h4v4h-4zM2.5 9.5h4v4h-4zM9.5 9.5h4v4h-4z",
    waiting: "drift",
  },
  { page: "policy", name: "Policy", icon: "M8 1.8l5 2v4c0 3-2 5.2-5 6.4-3-1.2-5-3.4-5-6.4v-4z" },
  { page: "report", name: "Report", icon: "M3.5 2h9v12h-9zM6 5.5h4M6 8h4M6 10.5h2" },
  { page: "grants", name: "Grants", icon: "M3.5 7.5h9v6h-9zM5.5 7.5v-2.5a2.5 2.5 0 0 1 4.9-.7" },
];

/** @type {[string, string][]} */
const KEYS = [
  ["1 to 8", "Go to a page"],
  ["/", "Find an id, a run, a tool or an error"],
  ["j, k", "Next and previous row"],
  ["Enter", "Open it"],
  ["p", "Pause live updates, or go on"],
  ["t", "Light or dark"],
  ["?", "These keys"],
];

function switchTheme() {
  const isDark =
    (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {number} step */
function moveFocus(step) {
  const rows = [...document.querySelectorAll("main tbody tr, main .steps > li")].flatMap(
    (row) => row.querySelector("a") ?? [],
  );
  rows[Math.max(0, rows.findIndex((link) => link === document.activeElement) + step)]?.focus();
}

/** The address of what `text` is about. @param {string} text */
async function find(text) {
  /** @type {{kind: string, name: string}} */
  const { kind, name } = await request("find", { body: { text } });
  if (kind === "call") return address("call", { id: name });
  if (kind === "approval") return address("approvals", { id: name });
  if (kind === "run") return address("run", { run: name });
  return address("calls", { [kind]: name.slice(0, MOST_ERROR_CHARS) });
}

function searchForm() {
  const input = h("input", {
    placeholder: "Paste an id or an error",
    "aria-label": "Search",
    required: true,
    spellcheck: "false",
  });
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    try {
      location.hash = await find(input.value);
      input.value = "";
    } catch (error) {
      if (error instanceof Error) toast(error.message, "bad");
    }
  };
  return { input, form: h("form", { role: "search", onsubmit }, input) };
}

/** The menu, and the tab's title. Both count what waits for a person. */
function navigation() {
  const counts = MENU.map(() => box("span", "count"));
  const links = MENU.map(({ page, name, icon }, index) =>
    h(
      "a",
      { href: address(page) },
      svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icon })),
      name,
      counts[index],
    ),
  );
  let waitingInAll = 0;
  const showPage = () => {
    const { page } = currentPage();
    const item = MENU.find((own) => own.page === (["call", "run"].includes(page) ? "calls" : page)) ?? MENU[0];
    links.forEach((link, index) => (link.ariaCurrent = MENU[index] === item ? "page" : null));
    document.title = `${waitingInAll > 0 ? `(${waitingInAll}) ` : ""}${item.name} · toolgate`;
  };
  /** @param {Status} status */
  const showCounts = (status) => {
    MENU.forEach(({ waiting }, index) => waiting && update(counts[index], status[waiting] || ""));
    waitingInAll = status.approvals + status.uncertain + status.drift;
    showPage();
  };
  return { links, showPage, showCounts };
}

/** @param {Record<string, () => void>} keys @param {HTMLElement} main @param {KeyboardEvent} event */
function onKey(keys, main, event) {
  if (document.querySelector("dialog[open]")) return;
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
  if (isTyping && event.key === "Escape") main.focus({ preventScroll: true });
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
  event.preventDefault();
  keys[event.key]();
}

/** @param {Me} me @param {() => void} signOut @param {AbortSignal} signal Ends its listeners. */
export function showFrame(me, signOut, signal) {
  const main = h("main", { class: "stack", tabindex: -1 });
  const { links, showPage, showCounts } = navigation();
  const search = searchForm();
  const bar = statusBar(signal);
  /** @type {HTMLDialogElement} */
  const help = h(
    "dialog",
    { class: "panel" },
    box("h2", "", "Keys"),
    facts(KEYS),
    h("button", { onclick: () => help.close() }, "Close"),
  );
  const who = `${me.principal ?? "This machine's owner"} · ${me.role}`;
  const buttons = [
    h("button", { onclick: switchTheme }, "Theme"),
    h("button", { class: "keys", onclick: () => help.showModal() }, "Keys"),
    h("button", { onclick: signOut }, "Sign out"),
  ];
  const side = box(
    "aside",
    "",
    box("div", "brand", h("img", { src: "console/icon.svg", alt: "", width: 24 }), "toolgate"),
    search.form,
    box("nav", "", links),
    box(
      "footer",
      "",
      box("span", "muted", who, me.teams && ` of ${me.teams.join(", ") || "no team"}`),
      box("div", "row", buttons),
    ),
  );
  /** @param {Status} answer */
  const showStatus = (answer) => {
    showCounts(answer);
    bar.show(answer);
    return null;
  };
  const status = h("div", { hidden: true }, live(() => "status", showStatus, { isConstant: true }).element);
  fill(
    document.body,
    side,
    box("div", "page", bar.element, main),
    help,
    status,
    h("div", { class: "toasts", role: "status" }),
  );

  /** @type {Record<string, () => void>} */
  const keys = {
    "/": () => search.input.focus(),
    "?": () => help.showModal(),
    p: togglePause,
    t: switchTheme,
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
  };
  links.forEach((link, index) => (keys[index + 1] = () => link.click()));
  addEventListener("keydown", (event) => onKey(keys, main, event), { signal });
  addEventListener("hashchange", showPage, { signal });
  showPage();
  const build = () => {
    const { page, query } = currentPage();
    return (PAGES.get(page) ?? overview)(query, me);
  };
  route(main, build, signal);
}
