// The timeline's state: what is in view, what the server last said of it, and what is selected.

import { integer } from "./address.js";
import { groupsOf, layOut } from "./rows.js";
import { Viewport, spanOf } from "./viewport.js";

/** @typedef {import("./rows.js").Box} Box */
/** @typedef {NonNullable<ReturnType<Scene["nearest"]>>} Hit */

/** How near the pointer must be to a thin slice. */
const REACH_PIXELS = 3;
/** Pinned rows that take more of the height than this scroll with the rest, which they would hide. */
const MOST_STUCK = 0.6;
/** How many times a step's length is shown when the view goes to it. */
export const STEP_ROOM = 1.1;

/** @param {Recording} recording */
function extentOf({ extent, summary, unfinished }) {
  const start = BigInt(summary.start_ns);
  const wall = { start, end: start + BigInt(summary.wall_ns ?? 0) };
  if (!extent) return wall;
  const [first, last] = extent.map(BigInt);
  // A hang lasts beyond the last event.
  return { start: first, end: unfinished.length > 0 && wall.end > last ? wall.end : last };
}

export class Scene {
  scrollTop = 0;
  height = 0;
  /** @type {{start: bigint, names: Slices["names"], lanes: Map<number, Slice[]>}} */
  drawn = { start: 0n, names: [], lanes: new Map() };
  activity = new Float32Array();
  /** @type {(Placed & Partial<Details>) | null} */
  selected = null;
  /** @type {Record<Kind, Set<number>> | null} The names that the search lights up. */
  matches = null;
  /** @type {{start: bigint, cellNs: number, lanes: Map<number, number[]>} | null} The cells in which those start. */
  hits = null;

  /**
   * @param {Recording} recording
   * @param {URLSearchParams} params
   */
  constructor(recording, params) {
    const set = (/** @type {string} */ key) => new Set(params.get(key)?.split(".").filter(Boolean));
    const [start, span, from, to] = ["start", "span", "from", "to"].map((key) => integer(params, key));
    /** The ruler counts from here. */
    this.origin = BigInt(recording.summary.start_ns);
    this.viewport = new Viewport(extentOf(recording));
    /** @type {Span | null} */
    this.marked = from != null && to != null && from <= to ? { start: from, end: to } : null;
    const typical = recording.typical_step;
    this.typicalStep = typical && spanOf({ start: typical[0], end: typical[1] });
    // A search is of everything, and a hang is at the end.
    const wantsAll = params.has("search") || params.has("event") || recording.unfinished.length > 0;
    if (start != null && span != null) this.viewport.set(start, Number(span));
    else if (this.marked) this.viewport.show(this.marked, STEP_ROOM);
    else if (this.typicalStep && !wantsAll) this.viewport.show(this.typicalStep, STEP_ROOM);
    this.groups = groupsOf(recording);
    this.toggled = set("toggled");
    this.pinned = set("pinned");
    this.layout = layOut(this.groups, this.toggled, this.pinned);
  }

  /** What restores this view. */
  get params() {
    const { viewport, marked } = this;
    return {
      start: viewport.start,
      span: BigInt(viewport.span),
      from: marked?.start,
      to: marked?.end,
      toggled: [...this.toggled].join("."),
      pinned: [...this.pinned].join("."),
      scroll: Math.round(this.scrollTop) || null,
    };
  }

  /**
   * @param {Set<string>} set `toggled` or `pinned`
   * @param {string} key
   */
  flip(set, key) {
    if (!set.delete(key)) set.add(key);
    this.layout = layOut(this.groups, this.toggled, this.pinned);
  }

  /** @param {import("./rows.js").Group} group */
  addGroup(group) {
    this.groups.push(group);
    this.layout = layOut(this.groups, this.toggled, this.pinned);
  }

  /** The height at the top that does not scroll. */
  get stuckHeight() {
    const { pinnedHeight } = this.layout;
    return pinnedHeight <= this.height * MOST_STUCK ? pinnedHeight : 0;
  }

  /** @param {Box} box */
  isStuck({ top }) {
    return top < this.stuckHeight;
  }

  /**
   * Where its top is on the canvas.
   * @param {Box} box
   */
  y(box) {
    return box.top - (this.isStuck(box) ? 0 : this.scrollTop);
  }

  /** @param {Box} box */
  isVisible(box, margin = 0) {
    const top = this.y(box);
    return this.isStuck(box) || (top + box.height >= this.stuckHeight - margin && top <= this.height + margin);
  }

  /**
   * @param {Box} box
   * @param {number} y on the canvas
   */
  #isAt(box, y) {
    return this.y(box) <= y && y < this.y(box) + box.height && this.isStuck(box) === y < this.stuckHeight;
  }

  visibleLanes(margin = 0) {
    return [...this.layout.lanes].filter(([, lane]) => this.isVisible(lane, margin));
  }

  /** A slice's start, times the second and plus the first, is its place. */
  placing() {
    return [this.viewport.x(this.drawn.start), this.viewport.width / this.viewport.span];
  }

  /** @param {import("./bands.js").Band} band */
  edgesOf({ start, end }) {
    return [start == null ? -Infinity : this.viewport.x(start), end == null ? Infinity : this.viewport.x(end)];
  }

  /**
   * The slice of a lane that is nearest to a place across the canvas, and how far off it is.
   * @param {number} number
   * @param {number} x
   */
  nearest(number, x) {
    const [shift, scale] = this.placing();
    const distance = (/** @type {Slice} */ [start, length]) =>
      Math.max(0, shift + start * scale - x, x - shift - (start + length) * scale);
    const [lane, slices] = [this.layout.lanes.get(number), this.drawn.lanes.get(number)];
    if (!lane || !slices?.length) return null;
    const slice = slices.reduce((best, next) => (distance(next) < distance(best) ? next : best));
    const [offset, length, tag] = slice;
    const start = this.drawn.start + BigInt(Math.round(offset));
    const label = lane.role === "values" ? "" : this.drawn.names[tag >> 1][0];
    return { number, lane, slice, label, span: { start, end: start + BigInt(length) }, distance: distance(slice) };
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  sliceAt(x, y) {
    const lanes = this.visibleLanes().filter(([, lane]) => this.#isAt(lane, y));
    const hits = lanes
      .flatMap(([number]) => this.nearest(number, x) ?? [])
      .filter(({ distance }) => distance <= REACH_PIXELS);
    return hits.sort((a, b) => a.distance - b.distance).at(0);
  }

  /**
   * @param {number} x
   * @param {number} y
   */
  bandAt(x, y) {
    const box = this.layout.rows.find((box) => this.#isAt(box, y));
    const line = box?.row.lines?.[Math.floor(((y - this.y(box)) / box.height) * box.row.lines.length)];
    const within = (/** @type {number} */ reach) =>
      line?.findLast((band) => {
        const [left, right] = this.edgesOf(band);
        return left - reach <= x && x <= right + reach;
      });
    return within(0) ?? within(REACH_PIXELS);
  }
}
