// Keeps the parts of the page that follow the API up to date, and knows when they are not.

import { Refused, request } from "./api.js";
import { box, h, update } from "./dom.js";
import { notice } from "./parts.js";

/** @import { Child } from "./dom.js" */
/**
 * @typedef {object} Pace
 * @property {number} [everyMs]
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
  /** A newer answer is being held back from someone who is reading. */
  isBehind = false;

  /** @param {() => string} path @param {(answer: any) => Child | Promise<Child>} draw @param {Pace} pace */
  constructor(path, draw, pace) {
    this.path = path;
    this.draw = draw;
    this.pace = pace;
    followers.set(this.element, this);
    this.element.append(box("p", "muted loading", "Loading…"));
    void this.refresh();
  }

  tick() {
    const mayAsk = this.pace.isConstant || !(isPaused || document.hidden);
    if (mayAsk && this.askedAt === null && performance.now() >= this.dueAt) void this.refresh(false);
  }

  /** @param {boolean} isWanted The reader has asked for it, so it is shown whatever they are doing. */
  async refresh(isWanted = true) {
    const turn = ++this.turn;
    const askedAt = performance.now();
    this.askedAt ??= askedAt;
    try {
      const answer = await request(this.path());
      if (turn !== this.turn) return;
      await this.show(answer, isWanted);
      this.failure = null;
      this.answeredAt = new Date();
    } catch (error) {
      if (turn !== this.turn) return;
      this.fail(error instanceof Error ? error : new Error(String(error)));
    }
    // A question that is costly to answer is asked less often.
    const took = performance.now() - askedAt;
    this.dueAt = performance.now() + Math.max(this.pace.everyMs ?? REFRESH_MS, this.failure ? 0 : 2 * took);
    this.askedAt = null;
  }

  /** @param {unknown} answer @param {boolean} isWanted */
  async show(answer, isWanted) {
    const text = JSON.stringify(answer);
    if (!isWanted && isPaused && !this.pace.isConstant) return;
    this.isBehind = text !== this.shown && !isWanted && this.isBeingRead();
    if (this.isBehind || (text === this.shown && this.pace.isSteady)) return;
    update(this.element, await this.draw(answer));
    this.shown = text;
  }

  /** @param {Error} error */
  fail(error) {
    const isAnswer = error instanceof Refused && [400, 403, 404].includes(error.status);
    this.failure = isAnswer ? null : error.message;
    // What was shown stays, marked as old, as someone may be in the middle of it.
    if (isAnswer || !this.shown) {
      update(this.element, notice("bad", error.message));
      this.shown = "";
    }
  }

  isBeingRead() {
    const isAimedAt = this.element.matches(":hover") && performance.now() - pointerMovedAt < AIMING_MS;
    return (
      Boolean(this.pace.isSteady && this.shown) && (scrollY > 0 || isAimedAt || this.element.matches(":focus-within"))
    );
  }

  /** @returns {?Trouble} */
  trouble() {
    const patience = Math.max(OVERDUE_MS, this.pace.everyMs ?? 0);
    const isOverdue = this.askedAt !== null && performance.now() - this.askedAt > patience;
    const words = this.failure ?? (isOverdue ? "The gateway does not answer" : null);
    return words ? { words, since: this.answeredAt ?? new Date() } : null;
  }
}

/**
 * A part of a page that follows an answer of the API. It shows what `draw` returns.
 * @template T
 * @param {() => string} path
 * @param {(answer: T) => Child | Promise<Child>} draw
 * @param {Pace} pace
 */
export function live(path, draw, pace = {}) {
  const follower = new Follower(path, draw, pace);
  return { element: follower.element, refresh: () => follower.refresh() };
}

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
  const timer = setInterval(() => {
    const all = onPage();
    all.forEach((follower) => follower.tick());
    const [trouble = null] = all.flatMap((follower) => follower.trouble() ?? []);
    report({ isPaused, isBehind: all.some((follower) => follower.isBehind), trouble });
  }, TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  addEventListener("pointermove", () => (pointerMovedAt = performance.now()), { signal });
  addEventListener("acted", refreshAll, { signal });
}
