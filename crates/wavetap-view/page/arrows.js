// Draws the selected event's outline, and the arrows between a launch and its work.

import { spanOf } from "./viewport.js";

/** A graph may run on many queues. The work on each is outlined, and only the first few get an arrow. */
const MOST_ARROWS = 6;

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {[x: number, y: number]} from
 * @param {[x: number, y: number]} to
 */
function arrow(pen, [fromX, fromY], [toX, toY]) {
  const bend = Math.max(24, (toX - fromX) / 2);
  pen.beginPath();
  pen.moveTo(fromX, fromY);
  pen.bezierCurveTo(fromX + bend / 2, fromY, toX - bend - 7, toY, toX - 7, toY);
  pen.stroke();
  pen.beginPath();
  pen.arc(fromX, fromY, 2.5, 0, 2 * Math.PI);
  pen.moveTo(toX, toY);
  pen.lineTo(toX - 8, toY - 4.5);
  pen.lineTo(toX - 8, toY + 4.5);
  pen.fill();
}

/**
 * @param {import("./ruler.js").Surface} surface
 * @param {import("./scene.js").Scene} scene
 * @param {Placed & Partial<Details>} event
 */
export function paintSelection({ pen, theme }, scene, event) {
  const { viewport } = scene;
  // A canvas draws nothing of a shape that reaches very far outside it.
  const near = (/** @type {number} */ x) => Math.max(-4 * viewport.width, Math.min(5 * viewport.width, x));
  Object.assign(pen, { globalAlpha: 1, strokeStyle: theme.text, fillStyle: theme.text, lineWidth: 1.5 });
  const [own, ...others] = [event, ...(event.linked_spans ?? [])].map((one) => {
    const [lane, span] = [scene.layout.lanes.get(one.lane), spanOf(one)];
    if (!lane) return null;
    const [left, right] = [near(viewport.x(span.start)), near(viewport.x(span.end))];
    if (scene.isVisible(lane)) pen.strokeRect(left, scene.y(lane) - 0.5, Math.max(1, right - left), lane.height);
    return { left, right, y: scene.y(lane) + lane.height / 2 };
  });
  const shown = others.filter((other) => other != null).sort((a, b) => a.left - b.left);
  for (const other of shown.slice(0, MOST_ARROWS)) {
    const [call, work] = event.kind === "api_calls" ? [own, other] : [other, own];
    if (!call || !work) return;
    const from = Math.min((call.left + call.right) / 2, Math.max(call.left, work.left - 12));
    arrow(pen, [from, call.y], [work.left, work.y]);
  }
}
