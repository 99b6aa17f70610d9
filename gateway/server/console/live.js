// Keeps the parts of the page that follow the API up to date, and knows when they are not.

import { Refused, request } from "./api.js";
import { box, h, update } from "./dom.js";
import { notice } from "./parts.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Options
 * @property {number} [everyMs]
 * @property {object} [body] For a question that is posted.
 * @property {boolean} [isSteady] New rows would push others aside, so they wait while someone is reading.
 * @property {boolean} [isConstant] It goes on in a tab that is hidden or paused.
 */
/** @typedef {{words: string, since: Date}} Trouble */

const TICK_MS = 250;
const REFRESH_MS = 2000;
/** An answer that takes longer than this is reported as missing. */
const OVERDUE_MS = 5000;
/** A pointer that has moved within this time is taken to be aiming at something. */
const AIMING_MS = 3000;

/** @type {WeakMap<Element, Follower>} */
const followers = new WeakMap();
let isPaused = false;
let pointerMovedAt = -Infinity;

/** Asks for one answer again and again, for as long as its element is on the page. */
class Follower {
  element = h("div", { class: "stack live" });
  /** Counts the requests, so that an answer which another has overtaken is dropped. */
  turn = 0;
  dueAt = 0;
  /** @type {?number} */
  askedAt = null;
  /** @type {?Date} */
  answeredAt = null;
  /** @type {?string} */
  failure = null;
  /** The JSON of the answer that is shown. */
  shown = "";

  /** @param {() => string} path @param {(answer: any, isWanted: boolean) => Child | Promise<Child>} draw @param {Options} options */
  constructor(path, draw, options) {
    this.path = path;
    this.draw = draw;
    this.options = options;
    followers.set(this.element, this);
    this.element.append(box("p", "muted loading", "Loading…"));
    void this.refresh();
  }

  tick() {
    const mayAsk = this.options.isConstant || !(isPaused || document.hidden);
    if (mayAsk && this.askedAt === null && performance.now() >= this.dueAt) void this.refresh(false);
  }

  /** @param {boolean} isWanted The reader has asked for it, so it is shown whatever they are doing. */
  async refresh(isWanted = true) {
    const turn = ++this.turn;
    const askedAt = performance.now();
    this.askedAt ??= askedAt;
    try {
      const answer = await request(this.path(), { body: this.options.body });
      if (turn !== this.turn) return;
      await this.show(answer, isWanted);
      this.failure = null;
      this.answeredAt = new Date();
    } catch (error) {
      if (turn !== this.turn) return;
      this.fail(error instanceof Error ? error : new Error(String(error)));
    }
    // A question that is costly to answer is asked less often.
    const everyMs = this.options.everyMs ?? REFRESH_MS;
    this.dueAt = performance.now() + everyMs + Math.min(performance.now() - askedAt, 2 * everyMs);
    this.askedAt = null;
  }

  /** @param {unknown} answer @param {boolean} isWanted */
  async show(answer, isWanted) {
    const text = JSON.stringify(answer);
    if (!isWanted && isPaused && !this.options.isConstant) return;
    if (this.options.isSteady) {
      const isNew = text !== this.shown;
      const mustWait = isNew && this.shown !== "" && !isWanted && (scrollY > 0 || isInUse(this.element));
      holdBack(this.element, mustWait);
      if (mustWait || !isNew) return;
    }
    update(this.element, await this.draw(answer, isWanted));
    this.shown = text;
  }

  /** @param {Error} error */
  fail(error) {
    const isAnswer = !this.options.isConstant && error instanceof Refused && [400, 403, 404].includes(error.status);
    this.failure = isAnswer ? null : error.message;
    // What was shown stays, marked as old, as someone may be in the middle of it.
    if (isAnswer || !this.shown) {
      update(this.element, notice("bad", error.message));
      this.shown = "";
    }
  }

  /** @returns {?Trouble} */
  trouble() {
    const patience = Math.max(OVERDUE_MS, this.options.everyMs ?? 0);
    const isOverdue = this.askedAt !== null && performance.now() - this.askedAt > patience;
    const words = this.failure ?? (isOverdue ? "The gateway does not answer" : null);
    return words ? { words, since: this.answeredAt ?? new Date() } : null;
  }
}

/**
 * A part of a page that follows an answer of the API. It shows what `draw` returns.
 * @template T
 * @param {() => string} path
 * @param {(answer: T, isWanted: boolean) => Child | Promise<Child>} draw
 * @param {Options} options
 */
export function live(path, draw, options = {}) {
  const follower = new Follower(path, draw, options);
  return { element: follower.element, refresh: () => follower.refresh() };
}

/** Whether the focus is within `element`, or the pointer is aiming at it. @param {Element} element */
export function isInUse(element) {
  const isAimedAt = element.matches(":hover") && performance.now() - pointerMovedAt < AIMING_MS;
  return isAimedAt || element.matches(":focus-within");
}

/** Says whether `element` has something new that waits until its reader asks. @param {Element} element @param {boolean} waits */
export const holdBack = (element, waits) => element.classList.toggle("behind", waits);

const onPage = () => [...document.querySelectorAll(".live")].flatMap((element) => followers.get(element) ?? []);

export const refreshAll = () => onPage().forEach((follower) => void follower.refresh());

export function togglePause() {
  isPaused = !isPaused;
}

/**
 * Runs the followers on the page until `signal` aborts, and tells `report` how they are doing.
 * @param {(state: {isPaused: boolean, isBehind: boolean, trouble: ?Trouble}) => void} report
 * @param {AbortSignal} signal
 */
export function follow(report, signal) {
  isPaused = false;
  const timer = setInterval(() => {
    const all = onPage();
    all.forEach((follower) => follower.tick());
    const [trouble = null] = all.flatMap((follower) => follower.trouble() ?? []);
    report({ isPaused, isBehind: document.querySelector(".behind") !== null, trouble });
  }, TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("pointermove", () => (pointerMovedAt = performance.now()), { signal });
  addEventListener("acted", refreshAll, { signal });
}
