// Charts of calls over time.

import { box, h, svg } from "./dom.js";
import { clock, count, duration } from "./format.js";
import { tone } from "./parts.js";

/** @typedef {Record<typeof STATES[number], number> & {at: string, mean_us: ?number}} Bucket */

export const STATES = /** @type {const} */ (["succeeded", "refused", "failed", "cancelled", "uncertain"]);

/** @param {Bucket} bucket */
export const total = (bucket) => STATES.reduce((sum, state) => sum + bucket[state], 0);

/** The next of 2, 4, 6, 8, 10, 20…, whose half is whole too. @param {number} most */
function ceiling(most) {
  const step = 2 * 10 ** Math.max(0, Math.ceil(Math.log10(Math.max(most, 1))) - 1);
  return Math.max(1, Math.ceil(most / step)) * step;
}

/** @type {(title: string, buckets: Bucket[], top: number, label: (value: number) => string, marks: SVGElement[]) => HTMLElement} */
function frame(title, buckets, top, label, marks) {
  const grid = [0, 50, 100].map((y) => svg("line", { x1: 0, x2: buckets.length, y1: y, y2: y, class: "grid" }));
  const viewBox = `0 0 ${buckets.length} 100`;
  return h(
    "div",
    { class: "chart", role: "img", "aria-label": title },
    box(
      "div",
      "y-axis",
      [top, top / 2, 0].map((value) => box("span", "", value ? label(value) : "0")),
    ),
    svg("svg", { viewBox, preserveAspectRatio: "none" }, grid, marks),
    box(
      "div",
      "x-axis",
      [0, 20, 40].map((index) => box("span", "", clock(buckets[index].at, false))),
      box("span", "", "now"),
    ),
  );
}

/** @param {Bucket[]} buckets */
export function callsChart(buckets) {
  const top = ceiling(Math.max(...buckets.map(total)));
  const columns = buckets.map((bucket, x) => {
    let y = 100;
    const states = STATES.filter((state) => bucket[state]);
    const bars = states.map((state) => {
      const height = (100 * bucket[state]) / top;
      return svg("rect", { x: x + 0.12, width: 0.76, y: (y -= height), height, class: tone(state) });
    });
    const words = states.map((state) => `${count(bucket[state])} ${state}`).join(", ");
    return svg("g", {}, svg("title", {}, `${clock(bucket.at, false)}: ${words}`), bars);
  });
  const legend = box(
    "div",
    "legend",
    STATES.map((state) => box("span", tone(state), state)),
  );
  return [frame("Calls over time, by state", buckets, top, count, columns), legend];
}

/** @param {Bucket[]} buckets */
export function timeChart(buckets) {
  const top = ceiling(Math.max(...buckets.map((bucket) => bucket.mean_us ?? 0)));
  const points = buckets.map(({ mean_us }, x) => (mean_us === null ? "" : `${x + 0.5},${100 - (100 * mean_us) / top}`));
  // A line only joins neighbours, so a quiet hour shows as a gap.
  const line = points.map((point, x) => point && `${points[x - 1] ? "L" : "M"}${point}`).join("");
  const dots = buckets.flatMap((bucket, x) =>
    points[x]
      ? svg(
          "path",
          { d: `M${points[x]}h0`, class: "dot" },
          svg("title", {}, `${clock(bucket.at, false)}: ${duration(bucket.mean_us)}`),
        )
      : [],
  );
  return frame("Mean time of a call", buckets, top, duration, [svg("path", { d: line, class: "line" }), ...dots]);
}
