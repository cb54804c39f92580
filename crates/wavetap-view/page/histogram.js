// A kernel's durations, on a logarithmic scale.

import { colourOf } from "./colours.js";
import { h, svg } from "./dom.js";
import { MISSING, amount, time } from "./format.js";

/**
 * @param {Kernel} kernel
 * @param {Histogram} histogram
 * @param {number} width
 * @param {number} height
 */
function bars({ label }, { edges, counts }, width, height) {
  const tallest = Math.max(...counts);
  // A few bins are not stretched into a wide distribution.
  const step = width / Math.max(counts.length, 24);
  const left = (width - step * counts.length) / 2;
  const shapes = counts.map((count, at) => {
    // One outlier among millions still shows.
    const tall = Math.max(2, (height * count) / tallest);
    const tip = svg(
      "title",
      {},
      `${time(edges[at])} to ${time(edges[at + 1])}: ${amount(count, "launch", "launches")}`,
    );
    const box = { x: left + at * step, y: height - tall, width: step * 0.86, height: tall };
    return count > 0 && svg("rect", { ...box, fill: colourOf("kernels", label) }, height > 40 && tip);
  });
  const place = (/** @type {number} */ ns) => {
    const bin = Math.max(
      0,
      edges.slice(0, -1).findLastIndex((edge) => edge <= ns),
    );
    return left + step * (bin + Math.min(1, Math.max(0, (ns - edges[bin]) / (edges[bin + 1] - edges[bin]))));
  };
  return { shapes, left, step, place };
}

/** @param {Kernel} kernel */
const description = ({ min_ns, max_ns }) =>
  max_ns == null ? "Durations of the timed launches" : `Durations from ${time(min_ns)} to ${time(max_ns)}`;

/** @param {Kernel} kernel */
export function sparkline(kernel) {
  if (!kernel.histogram?.counts.length) return MISSING;
  const [width, height] = [120, 18];
  const floor = svg("line", { x1: 0, x2: width, y1: height, y2: height, class: "rule" });
  const frame = { width, height, role: "img", class: "spark" };
  return svg(
    "svg",
    frame,
    svg("title", {}, description(kernel)),
    floor,
    bars(kernel, kernel.histogram, width, height).shapes,
  );
}

/** @param {Kernel} kernel */
export function histogram(kernel) {
  if (!kernel.histogram?.counts.length) return h("p", { class: "note" }, "Its launches were not timed.");
  const { edges } = kernel.histogram;
  const [width, height] = [560, 130];
  const { shapes, left, step, place } = bars(kernel, kernel.histogram, width, height);
  const every = Math.ceil(80 / step);
  const ticks = edges.map(
    (ns, at) =>
      at % every === 0 && svg("text", { x: left + at * step, y: height + 16, "text-anchor": "middle" }, time(ns)),
  );
  let last = -Infinity;
  const marks = Object.entries({ p50: kernel.p50_ns, p90: kernel.p90_ns, p99: kernel.p99_ns }).map(([name, ns]) => {
    const x = place(Number(ns));
    if (ns == null || x - last < 28) return null;
    last = x;
    return [
      svg("line", { x1: x, x2: x, y1: -4, y2: height, class: "mark" }),
      svg("text", { x, y: -8, "text-anchor": "middle" }, name),
    ];
  });
  const floor = svg("line", { x1: 0, x2: width, y1: height, y2: height, class: "rule" });
  const frame = {
    viewBox: `-28 -22 ${width + 56} ${height + 44}`,
    role: "img",
    "aria-label": description(kernel),
    class: "chart",
  };
  return svg("svg", frame, floor, shapes, marks, ticks);
}
