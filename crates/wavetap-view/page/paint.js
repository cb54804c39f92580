// Draws the tracks, and what lies over them.

import { paintSelection } from "./arrows.js";
import { TEXT_ON_SLICES, colourOf, themeColours } from "./colours.js";
import { visible } from "./dom.js";
import { LANE_HEIGHT, counterScale } from "./rows.js";
import { ticks } from "./ruler.js";
import { Strip, channelsOf } from "./strip.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./rows.js").Box} Box */
/** @typedef {import("./rows.js").PlacedLane} PlacedLane */

const SHORTEST_LABELLED = 22;
const THIN_PIXELS = 4;
const HATCH_STEP = 7;
const SAMPLE_ALPHA = 0.35;
const HIT_PIXELS = 2;
/** The height of a launch's mark, which must not pass for work that took no time. */
const UNTIMED_PIXELS = 5;

/**
 * Sizes a canvas to its box, at the screen's resolution, and clears it.
 * @param {HTMLCanvasElement} canvas
 */
export function blank(canvas) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { alpha: false }));
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const theme = themeColours();
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  Object.assign(pen, {
    font: theme.font,
    textBaseline: "middle",
    globalAlpha: 1,
    lineWidth: 1,
    fillStyle: theme.surface,
  });
  pen.fillRect(0, 0, canvas.clientWidth, canvas.clientHeight);
  return { pen, theme };
}

export class Painter {
  /** @type {string[]} By position among the drawn names, each of which has one kind. */
  colours = [];
  /** @type {number[]} Likewise. */
  channels = [];

  /**
   * @param {HTMLCanvasElement} canvas
   * @param {Scene} scene
   */
  constructor(canvas, scene) {
    const { pen, theme } = blank(canvas);
    this.pen = pen;
    this.theme = theme;
    this.scene = scene;
    this.width = scene.viewport.width;
    this.charWidth = pen.measureText("elementwise_kernel").width / 18;
    this.strip = new Strip(this.width);
  }

  paint() {
    const { scene } = this;
    this.#layer(false);
    if (scene.stuckHeight > 0) this.#layer(true);
    if (scene.marked) this.#mark(scene.marked);
    if (scene.selected) paintSelection(this, scene, scene.selected);
  }

  /**
   * The rows that scroll or, over those, the ones that are pinned.
   * @param {boolean} isStuck
   */
  #layer(isStuck) {
    const { pen, scene, theme, width } = this;
    const isOwn = (/** @type {Box} */ box) => scene.isVisible(box) && scene.isStuck(box) === isStuck;
    const height = isStuck ? scene.stuckHeight : scene.height;
    if (isStuck) this.#box(theme.surface, 1, 0, 0, width, height);
    for (const { x } of ticks(scene.viewport, scene.origin)) this.#box(theme.rule, 0.55, Math.round(x), 0, 1, height);
    pen.save();
    pen.translate(0, isStuck ? 0 : -scene.scrollTop);
    const rows = scene.layout.rows.filter(isOwn);
    for (const box of rows) this.#box(theme.rule, 0.7, 0, box.top + box.height - 1, width, 1);
    for (const header of scene.layout.headers.filter(isOwn)) {
      this.#box(theme.band, 1, 0, header.top, width, header.height);
      if (header.isOpen) this.#label(header.group.detail, theme.faint, 4, width, header.top + header.height / 2);
    }
    for (const [number, lane] of scene.visibleLanes().filter(([, lane]) => isOwn(lane))) {
      const slices = scene.drawn.lanes.get(number) ?? [];
      if (lane.role === "values") this.#counter(lane, slices);
      else this.#events(lane, slices);
      this.#hits(number, lane);
    }
    for (const { row, group, ...box } of rows) {
      row.lines?.forEach((bands, at) => bands.forEach((band) => this.#band(band, box.top + 3 + at * LANE_HEIGHT)));
      if (row.track) this.#pauses(group, box);
    }
    pen.restore();
    if (isStuck) this.#box(theme.faint, 1, 0, height - 1, width, 1);
  }

  /** @type {(colour: string, alpha: number, x: number, y: number, width: number, height: number) => void} */
  #box(colour, alpha, x, y, width, height) {
    this.pen.fillStyle = colour;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(x, y, width, height);
  }

  /**
   * A canvas draws nothing of a shape that reaches very far outside it.
   * @param {number} x
   */
  #near(x) {
    return Math.max(-8, Math.min(this.width + 8, x));
  }

  /** @type {(text: string, colour: string, left: number, right: number, y: number) => void} */
  #label(text, colour, left, right, y) {
    const room = right - Math.max(0, left) - 6;
    if (room + 6 < SHORTEST_LABELLED) return;
    const fits = Math.floor(room / this.charWidth);
    this.pen.fillStyle = colour;
    this.pen.globalAlpha = 1;
    this.pen.fillText(
      visible(text.length > fits ? `${text.slice(0, fits - 1)}…` : text),
      Math.max(0, left) + 3,
      y,
      room,
    );
  }

  /** @type {(colour: string, alpha: number, left: number, right: number, top: number, height: number) => void} */
  #hatch(colour, alpha, left, right, top, height) {
    const { pen } = this;
    pen.save();
    pen.beginPath();
    pen.rect(left, top, right - left, height);
    pen.clip();
    pen.beginPath();
    for (let x = left - height; x < right; x += HATCH_STEP) {
      pen.moveTo(x, top + height);
      pen.lineTo(x + height, top);
    }
    Object.assign(pen, { strokeStyle: colour, globalAlpha: alpha, lineWidth: 1.5 });
    pen.stroke();
    pen.restore();
  }

  /**
   * @param {PlacedLane} lane
   * @param {Slice[]} slices
   */
  #events({ top, height, track: { kind, variety }, role }, slices) {
    const { scene, theme } = this;
    const [shift, scale] = scene.placing();
    const matches = scene.matches?.[kind];
    const { colours, channels } = this;
    for (const [start, length, tag, count, cover] of slices) {
      const left = this.#near(shift + start * scale);
      const right = this.#near(shift + (start + length) * scale);
      if (right < 0 || left > this.width) continue;
      const [label, name] = scene.drawn.names[tag >> 1];
      if (role === "gaps") {
        this.#hatch(theme.bad, 0.45, left, Math.max(right, left + 2), top, height);
        this.#label(`No value: ${label}`, theme.text, left, right, top + height / 2);
        continue;
      }
      const isDimmed = matches != null && !matches.has(name);
      // Merged events are as strong as they are dense.
      const alpha = isDimmed ? 0.16 : count > 1 && variety !== "untimed" ? 0.5 + cover / 200 : 1;
      const colour = (colours[tag >> 1] ??= colourOf(kind, label));
      if (right - left <= THIN_PIXELS || variety === "untimed") {
        this.strip.add(
          (channels[tag >> 1] ??= channelsOf(colour)),
          alpha,
          left,
          variety === "untimed" ? Math.max(right, left + 2) : right,
        );
        continue;
      }
      // Only the moment of a sample was seen, so the rest of its time is paler.
      const isSample = kind === "host_samples" && variety === "sampled";
      this.#box(colour, isSample ? alpha * SAMPLE_ALPHA : alpha, left, top, right - left - 0.75, height - 1);
      if (isSample) this.#box(theme.faint, alpha, left, top, 2, height - 1);
      if (tag & 1) this.#hatch(theme.bad, 0.4, left, right, top, height - 1);
      const text = tag & 1 ? `${label} (never ended)` : label;
      if (count === 1 || role === "crowded")
        this.#label(
          text,
          isDimmed ? theme.faint : isSample ? theme.text : TEXT_ON_SLICES,
          left,
          right,
          top + height / 2,
        );
    }
    const tall = variety === "untimed" ? UNTIMED_PIXELS : height - 1;
    this.strip.flush(this.pen, top + height - 1 - tall, tall);
  }

  /**
   * The line is the mean, and the shade reaches to the most.
   * @param {PlacedLane} lane
   * @param {Slice[]} slices
   */
  #counter({ top, height, track }, slices) {
    const [shift, scale] = this.scene.placing();
    const [floor, ceiling] = counterScale(track);
    const tall = (/** @type {number} */ value) => ((value - floor) / (ceiling - floor || 1)) * (height - 1) + 1;
    const { pen } = this;
    pen.fillStyle = this.theme.accent;
    for (const isLine of [false, true]) {
      pen.globalAlpha = isLine ? 1 : 0.2;
      for (const [start, length, , mean, peak] of slices) {
        const left = Math.round(this.#near(shift + start * scale));
        const wide = Math.max(1, Math.round(this.#near(shift + (start + length) * scale)) - left);
        const rise = Math.round(tall(isLine ? mean : peak));
        if (left + wide > 0 && left < this.width) pen.fillRect(left, top + height - rise, wide, isLine ? 2 : rise);
      }
    }
  }

  /**
   * @param {import("./bands.js").Band} band
   * @param {number} top
   */
  #band(band, top) {
    const [left, right] = this.scene.edgesOf(band).map((x) => this.#near(x));
    if (right < 0 || left > this.width) return;
    const colour = this.theme[band.tone];
    if (band.level != null) {
      const rise = Math.ceil(Math.max(0, band.level) * (LANE_HEIGHT - 1));
      this.#box(
        colour,
        0.3,
        Math.round(left),
        top + LANE_HEIGHT - 1 - rise,
        Math.round(right) - Math.round(left),
        rise,
      );
      return this.#label(band.text, this.theme.text, left, right, top + LANE_HEIGHT / 2);
    }
    if (band.fill) {
      // One that is narrower than a pixel is as much paler, so that many short ones do not look like one long one.
      this.#box(band.fill, 0.6 * Math.min(1, right - left), left, top, Math.max(1, right - left), LANE_HEIGHT - 1);
      return this.#label(band.text, this.theme.text, left, right, top + LANE_HEIGHT / 2);
    }
    this.#box(colour, 0.14, left, top, Math.max(1, right - left), LANE_HEIGHT - 1);
    if (!band.isKnown && right - left > 2) this.#hatch(colour, 0.3, left, right, top, LANE_HEIGHT - 1);
    // The edges of many thin steps would make one solid bar.
    const isCrowded = band.onClick != null && right - left < THIN_PIXELS;
    if (!isCrowded) this.#box(colour, 1, left, top, 1.5, LANE_HEIGHT - 1);
    this.#label(band.text, this.theme.text, left + 2, right, top + LANE_HEIGHT / 2);
  }

  /**
   * Shades a process's track where it was not recorded, which would otherwise pass for idle time.
   * @param {import("./rows.js").Group} group
   * @param {Box} box
   */
  #pauses(group, { top, height }) {
    for (const band of group.rows.flatMap(({ pauses = [] }) => pauses)) {
      const [left, right] = this.scene.edgesOf(band).map((x) => this.#near(x));
      this.#box(this.theme.faint, 0.13, left, top, right - left, height);
    }
  }

  /**
   * Marks where a search's matches start, since a short one is merged with its neighbours.
   * @param {number} number
   * @param {PlacedLane} lane
   */
  #hits(number, { top, height }) {
    const { hits, viewport } = this.scene;
    if (!hits) return;
    const [shift, scale] = [viewport.x(hits.start), (hits.cellNs * viewport.width) / viewport.span];
    for (const cell of hits.lanes.get(number) ?? []) {
      this.#box(this.theme.accent, 1, Math.round(shift + cell * scale), top, HIT_PIXELS, height - 1);
    }
  }

  /** @param {Span} span */
  #mark({ start, end }) {
    const { scene, theme } = this;
    const [left, right] = [start, end].map((time) => this.#near(scene.viewport.x(time)));
    this.#box(theme.accent, 0.07, left, 0, right - left, scene.height);
    for (const x of [left, right - 1]) this.#box(theme.accent, 1, x, 0, 1, scene.height);
  }
}
