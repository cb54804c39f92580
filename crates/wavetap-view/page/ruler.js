// The time axis, and above it the whole recording with the view's place in it.

import { moment, time } from "./format.js";

/** @typedef {{pen: CanvasRenderingContext2D, theme: ReturnType<typeof import("./colours.js").themeColours>}} Surface */

const LEAST_TICK_PIXELS = 110;

/**
 * Round times since `origin` that are in view.
 * @param {import("./viewport.js").Viewport} viewport
 * @param {bigint} origin
 */
export function ticks(viewport, origin) {
  const least = Math.max(1, (viewport.span * LEAST_TICK_PIXELS) / Math.max(1, viewport.width));
  const power = 10 ** Math.floor(Math.log10(least));
  const step = BigInt([1, 2, 5].map((digit) => digit * power).find((ns) => ns >= least) ?? 10 * power);
  const all = [];
  for (let since = ((viewport.start - origin) / step - 1n) * step; origin + since <= viewport.end; since += step) {
    all.push({ x: viewport.x(origin + since), label: moment(since, Number(step)) });
  }
  return all;
}

/**
 * @param {Surface} surface
 * @param {import("./scene.js").Scene} scene
 * @param {number} height
 */
export function paintRuler({ pen, theme }, { viewport, origin, marked }, height) {
  for (const { x, label } of ticks(viewport, origin)) {
    pen.fillStyle = theme.rule;
    pen.fillRect(Math.round(x), 4, 1, height);
    pen.fillStyle = theme.faint;
    if (x >= 0) pen.fillText(label, x + 5, height / 2 + 1);
  }
  if (!marked) return;
  const [left, right] = [marked.start, marked.end].map((at) =>
    Math.max(-1, Math.min(viewport.width + 1, viewport.x(at))),
  );
  if (right < 0 || left > viewport.width) return;
  const text = time(Number(marked.end - marked.start));
  const wide = pen.measureText(text).width + 12;
  pen.fillStyle = theme.surface;
  pen.fillRect(left, 0, right - left, height);
  pen.fillStyle = theme.accent;
  pen.fillRect(left, height - 3, Math.max(1, right - left), 3);
  pen.fillRect((left + right - wide) / 2, 3, wide, height - 3);
  pen.fillStyle = theme.surface;
  pen.fillText(text, (left + right - wide) / 2 + 6, height / 2 + 1);
}

/**
 * How much of each of `cells` equal parts of the recording the busiest lane covers, as a share of the most.
 * @param {Slice[][]} lanes
 * @param {number} length the recording's
 * @param {number} cells
 */
export function activityOf(lanes, length, cells) {
  const busiest = new Float32Array(cells);
  for (const slices of lanes) {
    const own = new Float32Array(cells);
    for (const [start, span, , , cover] of slices) {
      const [from, to] = [start, start + span].map((ns) => (ns * cells) / (length || 1));
      for (let cell = Math.max(0, Math.floor(from)); cell <= to && cell < cells; cell++) {
        own[cell] += Math.max(1e-6, ((Math.min(to, cell + 1) - Math.max(from, cell)) * cover) / 100);
      }
    }
    own.forEach((share, cell) => (busiest[cell] = Math.min(1, Math.max(busiest[cell], share))));
  }
  const most = Math.max(...busiest) || 1;
  return busiest.map((share) => share / most);
}

/**
 * @param {Surface} surface
 * @param {import("./scene.js").Scene} scene
 * @param {number} height
 */
export function paintMap({ pen, theme }, { viewport, activity }, height) {
  const { extent, width } = viewport;
  const cell = width / activity.length;
  Object.assign(pen, { fillStyle: theme.faint, globalAlpha: 0.55 });
  pen.beginPath();
  activity.forEach((share, at) => share > 0 && pen.rect(at * cell, height, cell, -Math.max(1, share * (height - 4))));
  pen.fill();
  const x = (/** @type {bigint} */ at) =>
    Math.max(0, Math.min(width - 2, (Number(at - extent.start) * width) / Number(extent.end - extent.start || 1n)));
  const [left, wide] = [x(viewport.start), Math.max(2, x(viewport.end) - x(viewport.start))];
  Object.assign(pen, { fillStyle: theme.accent, strokeStyle: theme.accent, globalAlpha: 0.14 });
  pen.fillRect(left, 0, wide, height);
  pen.globalAlpha = 1;
  pen.strokeRect(left + 0.5, 0.5, wide, height - 1);
}
