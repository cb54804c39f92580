// Kernels' arithmetic rates and intensities, under what their device can do.

import { link } from "./address.js";
import { colourOf } from "./colours.js";
import { svg } from "./dom.js";
import { amount, number, percent } from "./format.js";
import { command, kernelFinder, note, recordAgain, switcher } from "./widgets.js";

const [WIDTH, HEIGHT] = [560, 300];

/**
 * A logarithmic axis between the powers of ten around some values.
 * @param {number[]} values
 * @param {number} length
 */
function axis(values, length) {
  const powers = values.map(Math.log10).filter(Number.isFinite);
  const low = Math.floor(powers.reduce((a, b) => Math.min(a, b), powers[0] ?? 0) - 0.1);
  const high = Math.ceil(powers.reduce((a, b) => Math.max(a, b), powers[0] ?? 1) + 0.15);
  const all = Array.from({ length: high - low + 1 }, (_, at) => 10 ** (low + at));
  return {
    least: 10 ** low,
    most: 10 ** high,
    ticks: all.filter((_, at) => at % Math.ceil(all.length / 9) === 0),
    place: (/** @type {number} */ value) => (length * (Math.log10(value) - low)) / (high - low),
  };
}

/** @param {number} value */
const tickLabel = (value) => value.toLocaleString("en-US", { notation: "compact", maximumSignificantDigits: 1 });

/**
 * @param {Roofline} roofline
 * @param {Kernel[]} kernels
 * @param {string} [chosen] the kernel that stands out
 */
function chart({ points, peaks, bandwidth, level, device }, kernels, chosen) {
  const rates = peaks.map(([, rate]) => rate);
  const corners = bandwidth ? rates.flatMap((rate) => [rate / bandwidth / 4, (rate / bandwidth) * 4]) : [];
  const across = axis([...points.map((point) => point.intensity), ...corners], WIDTH);
  const up = axis([...points.map((point) => point.rate), ...rates, ...rates.map((rate) => rate / 10)], HEIGHT);
  const x = across.place;
  const y = (/** @type {number} */ rate) => HEIGHT - up.place(rate);

  const grid = [
    across.ticks.map((tick) => [
      svg("line", { x1: x(tick), x2: x(tick), y1: 0, y2: HEIGHT, class: "rule" }),
      svg("text", { x: x(tick), y: HEIGHT + 15, "text-anchor": "middle" }, tickLabel(tick)),
    ]),
    up.ticks.map((tick) => [
      svg("line", { x1: 0, x2: WIDTH, y1: y(tick), y2: y(tick), class: "rule" }),
      svg("text", { x: -6, y: y(tick) + 4, "text-anchor": "end" }, tickLabel(tick)),
    ]),
    svg("text", { x: WIDTH / 2, y: HEIGHT + 32, "text-anchor": "middle" }, `FLOP for each byte of ${level}`),
    svg("text", { x: -HEIGHT / 2, y: -42, transform: "rotate(-90)", "text-anchor": "middle" }, "GFLOP/s"),
  ];

  // Roofs that are too close for a label each share one.
  let names = "";
  const roofs = peaks.map(([kind, rate], at) => {
    const corner = bandwidth ? Math.max(0, x(rate / bandwidth)) : 0;
    const isCrowded = at + 1 < peaks.length && y(rate) - y(peaks[at + 1][1]) < 16;
    const label = `${names}${kind} ${number(rate)}`;
    names = isCrowded ? `${label}, ` : "";
    return [
      svg("line", { x1: corner, x2: WIDTH, y1: y(rate), y2: y(rate), class: "roof" }),
      !isCrowded && svg("text", { x: WIDTH - 4, y: y(rate) - 5, "text-anchor": "end" }, `${label} GFLOP/s`),
    ];
  });
  if (bandwidth) {
    const [from, to] = [
      Math.max(across.least, up.least / bandwidth),
      Math.min(across.most, (rates.at(-1) ?? up.most) / bandwidth),
    ];
    const line = { x1: x(from), y1: y(from * bandwidth), x2: x(to), y2: y(to * bandwidth) };
    const angle = (Math.atan2(line.y2 - line.y1, line.x2 - line.x1) * 180) / Math.PI;
    const along = { x: 14, y: -10, transform: `translate(${line.x1} ${line.y1}) rotate(${angle})` };
    roofs.push([svg("line", { ...line, class: "roof" }), svg("text", along, `${level} ${number(bandwidth)} GB/s`)]);
  }

  const find = kernelFinder(kernels);
  // The longest kernels are drawn last, over the others, and the chosen one over all.
  const ordered = points.toReversed().sort((a, b) => Number(a.kernel === chosen) - Number(b.kernel === chosen));
  const dots = ordered.map((point) => {
    const { label, share_percent } = find(point.kernel);
    const tip = `${label}\n${number(point.intensity)} FLOP/byte, ${number(point.rate)} GFLOP/s, mostly ${point.kind}\n${percent(point.percent)} of its roof`;
    const r = point.kernel === chosen ? 7 : 3.5 + 0.8 * Math.sqrt(share_percent ?? 0);
    const style = chosen == null ? "dot" : point.kernel === chosen ? "dot chosen" : "dot other";
    const dot = svg("circle", {
      cx: x(point.intensity),
      cy: y(point.rate),
      r,
      fill: colourOf("kernels", label),
      class: style,
    });
    return svg("a", { href: link({ tab: "kernels", kernel: point.kernel }), tabindex: -1 }, svg("title", {}, tip), dot);
  });
  const frame = {
    viewBox: `-56 -10 ${WIDTH + 76} ${HEIGHT + 48}`,
    class: "chart roofline",
    role: "img",
    "aria-label": `Roofline of ${device}`,
  };
  return svg("svg", frame, grid, roofs, dots);
}

/**
 * @param {Roofline} roofline
 * @param {string} [chosen]
 */
function caption({ points, absent }, chosen) {
  const point = points.find(({ kernel }) => kernel === chosen);
  if (point) {
    const ofRoof = point.percent == null ? "" : `: ${percent(point.percent)} of its roof`;
    return note(
      `${number(point.rate)} GFLOP/s, mostly ${point.kind}, at ${number(point.intensity)} FLOP for each byte${ofRoof}.`,
    );
  }
  const missing = absent.find(({ kernel }) => chosen == null || kernel === chosen);
  if (chosen != null) return note(`This kernel is not on the chart: ${missing?.reason ?? "it has no counters here"}.`);
  const sizes = points.length > 0 ? "A larger dot has more of the time. " : "";
  return note(sizes, missing && `Not shown: ${amount(absent.length, "kernel")}. The longest: ${missing.reason}.`);
}

/**
 * One device's rooflines, with a button for each level of memory.
 * @param {Recording} recording
 * @param {Roofline[]} levels
 * @param {Kernel[]} kernels
 * @param {object} options
 * @param {string} [options.chosen] the kernel that stands out
 * @param {(shown: Roofline) => void} [options.onLevel]
 */
export function rooflines(recording, levels, kernels, { chosen, onLevel }) {
  const drawable = levels.filter(({ points }) => points.length > 0);
  if (drawable.length === 0) {
    const remedy = (/** @type {Roofline} */ { needed_counters }) =>
      needed_counters && command(recordAgain(recording, `--counters ${needed_counters}`));
    return levels.slice(0, 1).map((first) => [caption(first, chosen), remedy(first)]);
  }
  const show = (/** @type {Roofline} */ one) => {
    onLevel?.(one);
    return [chart(one, kernels, chosen), caption(one, chosen)];
  };
  return switcher(
    `level.${drawable[0].device}`,
    drawable.map((one) => [one.level, one.level, () => show(one)]),
  );
}
