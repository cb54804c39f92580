// How often each part of each allocation was loaded and stored.

import { h, svg } from "./dom.js";
import { amount, bytes, count, number } from "./format.js";
import { note } from "./widgets.js";

const ROWS = /** @type {const} */ (["loads", "stores"]);
/** The faintest cell that was touched. */
const LEAST_OPACITY = 0.14;
const AXIS_SHARES = [0, 0.25, 0.5, 0.75, 1];

/**
 * Offsets from an allocation's start.
 * @param {Allocation} allocation
 */
function axis({ cells, cell_bytes }) {
  const ticks = AXIS_SHARES.map((share) => h("span", {}, bytes(Math.round(share * cells.length * cell_bytes))));
  return h("div", { class: "axis" }, ticks);
}

/**
 * @param {typeof ROWS[number]} name
 * @param {number} coldest in requests for each byte, as `hottest` is
 * @param {number} hottest
 */
function colourScale(name, coldest, hottest) {
  const [least, most] = [coldest, hottest].map((heat) => number(1000 * heat));
  const shades = hottest > coldest ? [least, h("i", { class: `ramp ${name}` })] : h("i", { class: `swatch ${name}` });
  return h("span", { class: "scale" }, shades, `${most} ${name} a kB`);
}

/** @param {Memory} memory */
export function heatmap({ allocations, allocation_count }) {
  // Cells differ in size between allocations, so heat is requests for each byte.
  const densities = allocations
    .flatMap(({ cells, cell_bytes }) => cells.flat().map((requests) => requests / cell_bytes))
    .filter((heat) => heat > 0);
  const [coldest, hottest] = [Math.min(...densities), Math.max(...densities)];
  const share = (/** @type {number} */ heat) =>
    hottest > coldest ? Math.log(heat / coldest) / Math.log(hottest / coldest) : 1;
  const hasSeveralProcesses = new Set(allocations.map(({ process }) => process)).size > 1;

  const strips = allocations.map((one) => {
    const shapes = ROWS.map((name, row) =>
      one.cells.map((cell, at) => {
        const opacity = LEAST_OPACITY + (1 - LEAST_OPACITY) * share(cell[row] / one.cell_bytes);
        return (
          cell[row] > 0 &&
          svg("rect", { x: at, y: row * 1.1, width: 1, height: 1, class: name, "fill-opacity": opacity })
        );
      }),
    );
    const title = one.allocation == null ? "No known allocation" : `Allocation ${one.allocation}`;
    const picture = svg(
      "svg",
      { viewBox: `0 0 ${one.cells.length} 2.1`, preserveAspectRatio: "none", role: "img", "aria-label": title },
      shapes,
    );
    const describe = (/** @type {MouseEvent} */ event) => {
      const { left, width } = picture.getBoundingClientRect();
      const at = Math.max(
        0,
        Math.min(one.cells.length - 1, Math.floor(((event.clientX - left) / width) * one.cells.length)),
      );
      const start = BigInt(one.first) + BigInt(at) * BigInt(one.cell_bytes);
      frame.title = `${bytes(one.cell_bytes)} from 0x${start.toString(16)}: ${number(one.cells[at][0])} loads, ${number(one.cells[at][1])} stores`;
    };
    const frame = h("div", { onpointermove: describe }, picture);
    const sizes = `${bytes(one.bytes)}, ${amount(one.loads, "load")}, ${amount(one.stores, "store")}`;
    return [
      h("div", {}, title, hasSeveralProcesses && ` of process ${one.process}`, h("small", {}, sizes)),
      h(
        "div",
        { class: "kinds" },
        ROWS.map((name) => h("span", {}, name)),
      ),
      h("div", {}, frame, axis(one)),
    ];
  });

  return [
    h(
      "div",
      { class: "legend" },
      densities.length > 0 && ROWS.map((name) => colourScale(name, coldest, hottest)),
      hottest > coldest && h("span", {}, "The shades are on a logarithmic scale."),
    ),
    h("div", { class: "heatmap" }, strips),
    allocations.length < allocation_count &&
      note(`These are the busiest ${count(allocations.length)} of ${count(allocation_count)} allocations.`),
  ];
}
