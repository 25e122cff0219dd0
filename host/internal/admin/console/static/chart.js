// @ts-check
// Calls over time as stacked bars. Widths are percentages, so that the chart fits any screen and its text keeps its size.
import { svg } from "./dom.js";
import { fullTime, local, number } from "./format.js";

/** @typedef {{time: string, allowed: number, denied: number, held: number}} Bucket */

const height = 196;
const gridSteps = 4;

/** The smallest round step whose grid reaches the peak. @param {number} peak */
function gridStep(peak) {
  const least = Math.max(1, peak / gridSteps);
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 3, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {number} step */
function grid(step) {
  return Array.from({ length: gridSteps + 1 }, (_, index) => {
    const y = height * (1 - index / gridSteps);
    const label = (step * index).toLocaleString("en", { notation: "compact" });
    return svg("g", {}, svg("line", { x2: "100%", y1: y, y2: y }), svg("text", { x: -10, y: y + 4, "text-anchor": "end" }, label));
  });
}

/** @param {Bucket[]} buckets @param {number} top */
function bars(buckets, top) {
  const slot = 100 / buckets.length;
  // One denial among thousands of calls must still show.
  const scale = (/** @type {number} */ count) => (count ? Math.max(2, (height * count) / top) : 0);
  return buckets.map(({ time, allowed, denied, held }, index) => {
    const column = { x: `${slot * (index + 0.15)}%`, width: `${slot * 0.7}%` };
    return svg("g", {},
      svg("title", {}, `${fullTime(time)}: ${number(allowed)} allowed, ${number(denied)} denied, ${number(held)} held for approval`),
      svg("rect", { ...column, class: "allowed", y: height - scale(allowed), height: scale(allowed) }),
      svg("rect", { ...column, class: "denied", y: height - scale(allowed) - scale(denied), height: scale(denied) }),
      svg("rect", { ...column, class: "held", y: height - scale(allowed) - scale(denied) - scale(held), height: scale(held) }));
  });
}

/** @param {Bucket[]} buckets @param {boolean} inDays */
function timeLabels(buckets, inDays) {
  return [0.1, 0.3, 0.5, 0.7, 0.9].map((share) => {
    const index = Math.floor(share * buckets.length);
    const label = local(buckets[index].time, inDays ? { month: "short", day: "numeric" } : { timeStyle: "short" });
    return svg("text", { x: `${(100 * (index + 0.5)) / buckets.length}%`, y: height + 20, "text-anchor": "middle" }, label);
  });
}

/** @param {Bucket[]} buckets At least one. @param {boolean} inDays @param {string} summary For screen readers. */
export function chart(buckets, inDays, summary) {
  const step = gridStep(Math.max(...buckets.map(({ allowed, denied, held }) => allowed + denied + held)));
  return svg("svg", { class: "chart", role: "img", "aria-label": summary },
    ...grid(step), ...bars(buckets, step * gridSteps), ...timeLabels(buckets, inDays));
}
