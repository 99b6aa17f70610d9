// A list of things to decide, in which a click always lands on what its maker was looking at.
//
// So no card moves, grows or goes by itself. A new one is added at the end. One that is decided, here or elsewhere,
// stays where it is with its buttons dead, and says what became of it in a line of fixed height.

import { box, fill, h, update } from "./dom.js";
import { count } from "./format.js";
import { holdBack, isInUse, live } from "./live.js";
import { notice, panel } from "./parts.js";

/** @import { Child } from "./dom.js" */
/** @typedef {[tone: string, words: string]} Standing */
/**
 * @template T
 * @typedef {object} CardKind
 * @property {string} path Of the list.
 * @property {(answer: any) => {items: T[], isCut: boolean}} read
 * @property {(item: T) => string} keyOf Differs for all that a card of the item would show differently.
 * @property {(item: T, close: (standing: Standing) => void) => Child[] | Promise<Child[]>} build
 * @property {(item: T) => Standing} standingOf While it is open.
 * @property {(item: T, listed: T[]) => Promise<?Standing>} fateOf Once it is not listed. Null if it is still open.
 * @property {Child} [ifNone]
 * @property {Child} [ifCut]
 * @property {Element} [below] What a new card would push down. While that is in use, the card waits.
 */

/** @template T */
class Card {
  status = h("p", { class: "standing", role: "status" });
  element = panel("", this.status);
  isClosed = false;

  /** @param {T} item */
  constructor(item) {
    this.item = item;
    this.element.classList.add("card");
  }

  /** @param {Standing} standing */
  say([tone, words]) {
    if (this.isClosed) return;
    this.status.className = `standing ${tone}`;
    this.status.title = words;
    update(this.status, words);
  }

  /** @param {Standing} standing */
  close(standing) {
    this.say(standing);
    this.isClosed = true;
    this.element.classList.add("closed");
    for (const button of this.element.querySelectorAll("button")) button.ariaDisabled = "true";
    for (const input of this.element.querySelectorAll("input")) input.readOnly = true;
  }
}

/**
 * @template T
 * @param {CardKind<T>} kind
 */
export function cardList(kind) {
  /** The latest card for each key, until its item has left the list. @type {Map<string, Card<T>>} */
  const cards = new Map();
  const list = box("div", "stack");
  const tally = box("span", "muted time");
  const end = box("div", "stack");
  let isCut = false;
  let hasLoaded = false;

  const sumUp = () => {
    const open = list.querySelectorAll(".card:not(.closed)").length;
    update(tally, hasLoaded && `${count(open)} open${isCut ? ", of a list that is cut short" : ""}`);
    clear.disabled = open === list.childElementCount;
    update(end, isCut ? notice("warn", kind.ifCut) : hasLoaded && !list.hasChildNodes() && kind.ifNone);
  };
  const onclick = () => {
    list.querySelectorAll(".closed").forEach((card) => card.remove());
    sumUp();
  };
  const clear = h("button", { type: "button", disabled: true, onclick }, "Clear decided");

  /** @param {T} item */
  const make = async (item) => {
    const card = new Card(item);
    const content = await kind.build(item, (standing) => (card.close(standing), sumUp()));
    fill(card.element, card.status, ...content);
    return card;
  };
  /** @param {unknown} answer @param {boolean} isWanted */
  const take = async (answer, isWanted) => {
    const read = kind.read(answer);
    const listed = new Map(read.items.map((item) => [kind.keyOf(item), item]));
    const gone = [...cards].filter(([key]) => !listed.has(key));
    await Promise.all(
      gone.map(async ([key, card]) => {
        const fate = card.isClosed ? null : await kind.fateOf(card.item, read.items);
        if (fate) card.close(fate);
        if (card.isClosed) cards.delete(key);
      }),
    );
    const fresh = read.items.filter((item) => !cards.has(kind.keyOf(item)));
    const mustWait = fresh.length > 0 && !isWanted && kind.below !== undefined && isInUse(kind.below);
    holdBack(follower, mustWait);
    const added = mustWait ? [] : await Promise.all(fresh.map(make));
    for (const card of added) {
      // Another answer may have brought it meanwhile.
      if (cards.has(kind.keyOf(card.item))) continue;
      cards.set(kind.keyOf(card.item), card);
      list.append(card.element);
    }
    for (const [key, item] of listed) cards.get(key)?.say(kind.standingOf(item));
    isCut = read.isCut;
    hasLoaded = true;
    sumUp();
    // The cards are outside the follower's element, which would redraw them.
    return null;
  };
  /** @type {HTMLElement} */
  const follower = live(() => kind.path, take).element;
  return box("div", "stack cards", box("div", "toolbar", tally, clear), list, end, follower);
}
