// The frame around the pages: signing in, navigation, the theme and the keyboard.

import { Refused, csrfToken, openSession, request, watch } from "./api.js";
import { approvals } from "./approvals.js";
import { call } from "./call.js";
import { calls } from "./calls.js";
import { box, fill, h, svg } from "./dom.js";
import { overview } from "./overview.js";
import { address, facts, notice } from "./parts.js";
import { policy } from "./policy.js";
import { run } from "./run.js";
import { pageBeforeSignOn, signIn } from "./signin.js";
import { tools } from "./tools.js";
import { uncertain } from "./uncertain.js";

/** @import { Me, Status } from "./api.js" */

/** @type {Map<string, (query: URLSearchParams, me: Me) => import("./dom.js").Child>} */
const PAGES = new Map(Object.entries({ calls, call, run, approvals, uncertain, tools, policy }));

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
];

/** @type {[string, string][]} */
const KEYS = [
  ["1 to 6", "Go to a page"],
  ["/", "Find a call or a run"],
  ["j, k", "Next and previous row"],
  ["Enter", "Open it"],
  ["t", "Light or dark"],
  ["?", "These keys"],
];

/** Ends the listeners of the frame that is shown. */
let frame = new AbortController();

function switchTheme() {
  const isDark =
    (localStorage.getItem("theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "")) === "dark";
  localStorage.setItem("theme", (document.documentElement.dataset.theme = isDark ? "light" : "dark"));
}

/** @param {number} step */
function moveFocus(step) {
  const rows = [...document.querySelectorAll("main tbody tr")].flatMap((row) => row.querySelector("a") ?? []);
  rows[Math.max(0, rows.findIndex((link) => link === document.activeElement) + step)]?.focus();
}

/** Takes a whole error's text too. @param {string} text */
function find(text) {
  const id = /(?:^|call_id=)([0-9a-z]{26}|[0-9a-f]{32})\b/i.exec(text)?.[1];
  const asRun = () => address("run", { run: text });
  // A session's run has the same form as a call's id.
  return id ? request(`calls/${id}`).then(() => address("call", { id }), asRun) : Promise.resolve(asRun());
}

/** @param {Me} me */
function showFrame(me) {
  const [main, banner, { signal }] = [h("main", { class: "stack", tabindex: -1 }), box("div", "stack"), frame];
  const links = MENU.map(({ page, name, icon }) =>
    h(
      "a",
      { href: address(page) },
      svg("svg", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: icon })),
      name,
      box("span", "count"),
    ),
  );
  const search = h("input", {
    placeholder: "Call id or run",
    "aria-label": "Find a call or a run",
    required: true,
    spellcheck: "false",
  });
  /** @type {HTMLDialogElement} */
  const help = h(
    "dialog",
    { class: "panel" },
    box("h2", "", "Keys"),
    facts(KEYS),
    h("button", { onclick: () => help.close() }, "Close"),
  );
  /** @param {Event} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    location.hash = await find(search.value.trim());
    search.value = "";
  };
  const buttons = [
    h("button", { onclick: switchTheme }, "Theme"),
    h("button", { onclick: () => help.showModal() }, "Keys"),
    h("button", { onclick: endSession }, "Sign out"),
  ];
  const footer = box(
    "footer",
    "",
    box(
      "span",
      "muted",
      `${me.principal ?? "This machine's owner"} · ${me.role}`,
      me.teams && ` of ${me.teams.join(", ") || "no team"}`,
    ),
    box("div", "row", buttons),
  );
  const side = box(
    "aside",
    "",
    box("div", "brand", h("img", { src: "console/icon.svg", alt: "", width: 24 }), "toolgate"),
    h("form", { role: "search", onsubmit }, search),
    box("nav", "", links),
    footer,
  );
  fill(
    document.body,
    side,
    box("div", "page stack", banner, main),
    help,
    h("div", { class: "toasts", role: "status" }),
  );

  const route = () => {
    const [page, query] = location.hash.slice(2).split(/\?(.*)/s);
    const index = Math.max(
      0,
      MENU.findIndex((item) => item.page === (["call", "run"].includes(page) ? "calls" : page)),
    );
    links.forEach((link, own) => (link.ariaCurrent = own === index ? "page" : null));
    document.title = `${MENU[index].name} · toolgate`;
    fill(main, (PAGES.get(page) ?? overview)(new URLSearchParams(query), me));
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  };
  /** @param {Status} status */
  const showStatus = (status) => {
    MENU.forEach(
      ({ waiting }, index) =>
        waiting && fill(/** @type {Element} */ (links[index].lastElementChild), status[waiting] || ""),
    );
    fill(
      banner,
      status.ledger_outage &&
        notice("bad", `Calls are refused, as the ledger cannot be written: ${status.ledger_outage}`),
      status.reload_failure && notice("warn", `The files on disk are not in force: ${status.reload_failure}`),
    );
  };
  const refresh = watch(
    side,
    () => "status",
    showStatus,
    (error) => fill(banner, notice("bad", `${error.message}. Trying again…`)),
  );
  /** @type {Record<string, () => void>} */
  const keys = {
    "/": () => search.focus(),
    "?": () => help.showModal(),
    t: switchTheme,
    j: () => moveFocus(1),
    k: () => moveFocus(-1),
  };
  links.forEach((link, index) => (keys[index + 1] = () => link.click()));
  /** @param {KeyboardEvent} event */
  const onKey = (event) => {
    const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select");
    if (isTyping && event.key === "Escape") main.focus();
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  };
  const onAct = () => {
    void refresh();
    main.querySelectorAll(".live").forEach((part) => part.dispatchEvent(new Event("refresh")));
  };
  addEventListener("keydown", onKey, { signal });
  addEventListener("hashchange", route, { signal });
  addEventListener("acted", onAct, { signal });
  addEventListener("signedout", () => signOut("Your session has ended."), { signal });
  route();
}

/** Forgetting the session in this tab would leave any copy of it good. */
async function endSession() {
  try {
    await request("sessions", { method: "DELETE" });
    signOut("");
  } catch (error) {
    const hasEnded = error instanceof Refused && error.status === 401;
    signOut(hasEnded ? "" : "The gateway could not end the session, so it stays valid until it expires.");
  }
}

/** @param {string} problem */
function signOut(problem) {
  csrfToken.forget();
  askToSignIn(problem);
}

/** @param {string} problem */
function askToSignIn(problem) {
  frame.abort();
  fill(document.body, signIn(problem, start));
}

async function start() {
  frame.abort();
  frame = new AbortController();
  const ticket = /^#ticket=(.+)/.exec(location.hash)?.[1];
  const token = /^#csrf_token=(\w+)/.exec(location.hash)?.[1];
  try {
    if (ticket) {
      history.replaceState(null, "", "#/");
      await openSession(ticket);
    } else if (token) {
      history.replaceState(null, "", pageBeforeSignOn());
      // Any page can link here, so the token is tried before it takes another's place.
      await request("me", { token });
      csrfToken.set(token);
    }
    if (csrfToken.get()) showFrame(await request("me"));
    else signOut("");
  } catch (error) {
    // A link that is of no use must not cost the session that this browser has.
    if ((ticket || token) && csrfToken.get()) return start();
    const expired = ticket ? "That link has been used, or has expired." : "Your session has ended.";
    if (error instanceof Refused && error.status !== 401) askToSignIn(error.message);
    else signOut(expired);
  }
}

document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";
addEventListener("hashchange", () => location.hash.startsWith("#ticket=") && start());
void start();
