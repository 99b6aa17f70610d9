// Shows the page that the address names. Going back or forward brings a page back as it was left.

import { fill } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @typedef {{nodes: Node[], scrollY: number, focused: ?Element}} LeftPage */

const MOST_KEPT = 10;

/** The page that the address names, and its query. */
export function currentPage() {
  const [page = "", query = ""] = location.hash.slice(2).split(/\?(.*)/s);
  return { page, query: new URLSearchParams(query) };
}

/**
 * Keeps `main` showing what `build` makes of the address, until `signal` aborts.
 * @param {HTMLElement} main @param {() => Child} build @param {AbortSignal} signal
 */
export function route(main, build, signal) {
  /** By the id of their entry in the history, the one left longest ago first. @type {Map<number, LeftPage>} */
  const left = new Map();
  /** @type {?number} */
  let entry = null;
  history.scrollRestoration = "manual";

  const show = () => {
    if (entry !== null) left.set(entry, { nodes: [...main.childNodes], scrollY, focused: document.activeElement });
    if (left.size > MOST_KEPT) left.delete([...left.keys()][0]);
    const next = history.state?.entry ?? Math.random();
    history.replaceState({ entry: next }, "");
    entry = next;
    const page = left.get(next);
    left.delete(next);
    fill(main, page?.nodes ?? build());
    const focused = page?.focused instanceof HTMLElement && main.contains(page.focused) ? page.focused : main;
    focused.focus({ preventScroll: true });
    scrollTo(0, page?.scrollY ?? 0);
  };
  addEventListener("hashchange", show, { signal });
  show();
}
