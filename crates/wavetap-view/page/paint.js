// Draws the tracks, and what lies over them.

import { TEXT_ON_SLICES, colourOf, themeColours } from "./colours.js";
import { visible } from "./dom.js";
import { LANE_HEIGHT, counterScale } from "./rows.js";
import { ticks } from "./ruler.js";
import { Strip, channelsOf } from "./strip.js";
import { spanOf } from "./viewport.js";

/** @typedef {import("./scene.js").Scene} Scene */
/** @typedef {import("./rows.js").PlacedLane} PlacedLane */

const SHORTEST_LABELLED = 22;
const THIN_PIXELS = 4;
const HATCH_STEP = 7;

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
    pen.translate(0, -scene.scrollTop);
  }

  paint() {
    const { scene } = this;
    this.#backdrop();
    for (const [number, lane] of scene.visibleLanes()) {
      const slices = scene.drawn.lanes.get(number) ?? [];
      if (lane.role === "values") this.#counter(lane, slices);
      else this.#events(lane, slices);
    }
    for (const { row, top } of scene.layout.rows.filter((box) => scene.isVisible(box))) {
      row.lines?.forEach((bands, at) => bands.forEach((band) => this.#band(band, top + 3 + at * LANE_HEIGHT)));
    }
    this.#pauses();
    if (scene.marked) this.#mark(scene.marked);
    if (scene.selected) this.#selection(scene.selected);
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

  #backdrop() {
    const { scene, theme, width } = this;
    for (const { x } of ticks(scene.viewport, scene.origin))
      this.#box(theme.rule, 0.55, Math.round(x), scene.scrollTop, 1, scene.height);
    for (const box of scene.layout.rows)
      if (scene.isVisible(box)) this.#box(theme.rule, 0.7, 0, box.top + box.height - 1, width, 1);
    for (const header of scene.layout.headers.filter((box) => scene.isVisible(box))) {
      this.#box(theme.band, 1, 0, header.top, width, header.height);
      if (header.isOpen) this.#label(header.group.detail, theme.faint, 4, width, header.top + header.height / 2);
    }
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
  #events({ top, height, track: { kind }, role }, slices) {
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
      const alpha = isDimmed ? 0.16 : count > 1 ? 0.5 + cover / 200 : 1;
      const colour = (colours[tag >> 1] ??= colourOf(kind, label));
      if (right - left <= THIN_PIXELS) {
        this.strip.add((channels[tag >> 1] ??= channelsOf(colour)), alpha, left, right);
        continue;
      }
      this.#box(colour, alpha, left, top, right - left - 0.75, height - 1);
      if (tag & 1) this.#hatch(theme.bad, 0.4, left, right, top, height - 1);
      const text = tag & 1 ? `${label} (never ended)` : label;
      if (count === 1 || role === "crowded")
        this.#label(text, isDimmed ? theme.faint : TEXT_ON_SLICES, left, right, top + height / 2);
    }
    this.strip.flush(this.pen, top, height - 1);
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
    this.#box(colour, 0.14, left, top, Math.max(1, right - left), LANE_HEIGHT - 1);
    if (band.tone !== "accent" && right - left > 2) this.#hatch(colour, 0.3, left, right, top, LANE_HEIGHT - 1);
    this.#box(colour, 1, left, top, 1.5, LANE_HEIGHT - 1);
    this.#label(band.text, this.theme.text, left + 2, right, top + LANE_HEIGHT / 2);
  }

  /** Shades a process's tracks where it was not recorded, which would otherwise pass for idle time. */
  #pauses() {
    const { scene, theme } = this;
    for (const { group, top, height } of scene.layout.rows.filter((box) => box.row.track && scene.isVisible(box))) {
      for (const band of group.rows.flatMap(({ lines = [] }) => lines.flat()).filter(({ tone }) => tone === "faint")) {
        const [left, right] = scene.edgesOf(band).map((x) => this.#near(x));
        this.#box(theme.faint, 0.13, left, top, right - left, height);
      }
    }
  }

  /** @param {Span} span */
  #mark({ start, end }) {
    const { scene, theme } = this;
    const [left, right] = [start, end].map((time) => this.#near(scene.viewport.x(time)));
    this.#box(theme.accent, 0.12, left, scene.scrollTop, right - left, scene.height);
    for (const x of [left, right - 1]) this.#box(theme.accent, 1, x, scene.scrollTop, 1, scene.height);
  }

  /** @param {Placed & Partial<Details>} event */
  #selection(event) {
    const { pen, scene, theme } = this;
    Object.assign(pen, { globalAlpha: 1, strokeStyle: theme.text, fillStyle: theme.text, lineWidth: 1.5 });
    const [own, ...others] = [event, ...(event.links ?? [])].map((one) => {
      const [lane, span] = [scene.layout.lanes.get(one.lane), spanOf(one)];
      const [left, right] = [scene.viewport.x(span.start), scene.viewport.x(span.end)];
      if (lane)
        pen.strokeRect(
          this.#near(left),
          lane.top - 0.5,
          Math.max(1, this.#near(right) - this.#near(left)),
          lane.height,
        );
      return lane && { left, right, y: lane.top + lane.height / 2 };
    });
    for (const other of others) {
      const [call, work] = event.kind === "api_calls" ? [own, other] : [other, own];
      if (call && work)
        this.#arrow(
          Math.min((call.left + call.right) / 2, Math.max(call.left, work.left - 12)),
          call.y,
          work.left,
          work.y,
        );
    }
  }

  /** @type {(fromX: number, fromY: number, toX: number, toY: number) => void} */
  #arrow(fromX, fromY, toX, toY) {
    const { pen } = this;
    const [from, to] = [fromX, toX].map((x) => Math.max(-4 * this.width, Math.min(5 * this.width, x)));
    const bend = Math.max(24, (to - from) / 2);
    pen.beginPath();
    pen.moveTo(from, fromY);
    pen.bezierCurveTo(from + bend / 2, fromY, to - bend - 7, toY, to - 7, toY);
    pen.stroke();
    pen.beginPath();
    pen.arc(from, fromY, 2.5, 0, 2 * Math.PI);
    pen.moveTo(to, toY);
    pen.lineTo(to - 8, toY - 4.5);
    pen.lineTo(to - 8, toY + 4.5);
    pen.fill();
  }
}
