// The bar above every page: whether what is shown is live, and what is wrong. Its height is fixed, so that nothing
// which it comes to say can move the page.

import { box, h, update } from "./dom.js";
import { clock } from "./format.js";
import { troubles } from "./health.js";
import { follow, refreshAll, togglePause } from "./live.js";
import { address } from "./parts.js";

/** @param {AbortSignal} signal Ends it. */
export function statusBar(signal) {
  const pulse = h("span", { role: "status" });
  const alerts = box("span", "alerts");
  const pause = h("button", { type: "button", class: "small", onclick: togglePause }, "Pause");
  const showNewer = () => {
    scrollTo(0, 0);
    refreshAll();
  };
  const newer = h(
    "button",
    { type: "button", class: "primary newer", hidden: true, onclick: showNewer },
    "Show what is new",
  );

  follow(({ isPaused, isBehind, trouble }) => {
    const words = trouble && `Not live since ${clock(trouble.since.toISOString())}. ${trouble.words}`;
    pulse.className = `pulse ${trouble ? "bad" : isPaused ? "warn" : "good"}`;
    update(pulse, words ?? (isPaused ? "Paused" : "Live"));
    update(pause, isPaused ? "Go live" : "Pause");
    newer.hidden = !isBehind;
    document.body.classList.toggle("stale", trouble !== null);
  }, signal);

  /** @param {import("./api.js").Status} status */
  const show = (status) => {
    const [worst, ...others] = troubles(status);
    const more = others.length > 0 && `(${others.length + 1}) `;
    update(alerts, worst && h("a", { href: address(""), class: worst.tone }, more, worst.words));
  };
  return { element: box("div", "bar", pulse, alerts, pause, newer), show };
}
