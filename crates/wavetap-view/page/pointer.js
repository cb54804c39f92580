// The mouse on the timeline: the wheel, drags, clicks, and the tip that follows it.

import { sliceText } from "./details.js";
import { fill, h } from "./dom.js";

/** A press that moves less is a click. */
const SLOP_PIXELS = 4;
const WHEEL_PIXELS_TO_DOUBLE = 260;
const LINE_PIXELS = 32;

/**
 * Follows a press until it is let go.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} onMove
 * @param {(hasMoved: boolean) => void} onEnd
 */
function drag(press, onMove, onEnd) {
  if (press.button === 2) return;
  const target = /** @type {HTMLElement} */ (press.currentTarget);
  const listening = new AbortController();
  let hasMoved = false;
  const move = (/** @type {PointerEvent} */ event) => {
    hasMoved ||= Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) >= SLOP_PIXELS;
    if (hasMoved) onMove(event);
  };
  const end = (/** @type {PointerEvent} */ event) => {
    listening.abort();
    onEnd(hasMoved || event.type === "pointercancel");
  };
  target.setPointerCapture(press.pointerId);
  target.addEventListener("pointermove", move, { signal: listening.signal });
  target.addEventListener("pointerup", end, { signal: listening.signal });
  target.addEventListener("pointercancel", end, { signal: listening.signal });
}

/**
 * @param {import("./timeline.js").Timeline} timeline
 * @returns {() => number | undefined} where the pointer is across the tracks, if it is over them
 */
export function listenToPointer(timeline) {
  const { scene, canvas, ruler, map, scroller, selection, visit } = timeline;
  const { viewport } = scene;
  const tip = visit.root.appendChild(h("div", { class: "tip", hidden: true }));
  /** @type {number | undefined} */
  let pointerX;

  /** @param {MouseEvent} event */
  function placeOf({ clientX, clientY }) {
    const { left, top } = canvas.getBoundingClientRect();
    return /** @type {[number, number]} */ ([clientX - left, clientY - top]);
  }

  /** @param {PointerEvent} press */
  function markSpan(press) {
    const anchor = viewport.time(placeOf(press)[0]);
    const stretch = (/** @type {PointerEvent} */ event) => {
      const other = viewport.time(placeOf(event)[0]);
      scene.marked = anchor < other ? { start: anchor, end: other } : { start: other, end: anchor };
      timeline.update();
    };
    drag(press, stretch, (hasMoved) => hasMoved && selection.showSpan());
  }

  /** @param {PointerEvent} press */
  function panOrSelect(press) {
    const [{ start }, { scrollTop }, hit] = [viewport, scroller, scene.sliceAt(...placeOf(press))];
    const follow = (/** @type {PointerEvent} */ event) => {
      scroller.scrollTop = scrollTop - (event.clientY - press.clientY);
      viewport.set(start + viewport.time(press.clientX) - viewport.time(event.clientX), viewport.span);
      timeline.update();
    };
    drag(press, follow, (hasMoved) => !hasMoved && (hit ? selection.selectSlice(hit) : selection.clear()));
  }

  /** @param {PointerEvent} event */
  function centreOn(event) {
    const { start, end } = viewport.extent;
    const since = (Number(end - start) * placeOf(event)[0]) / viewport.width - viewport.span / 2;
    timeline.move((view) => view.set(start + BigInt(Math.round(since)), view.span));
  }

  /** @param {WheelEvent} event */
  function onWheel(event) {
    event.preventDefault();
    const [across, down] = [event.deltaX, event.deltaY].map(
      (delta) => delta * (event.deltaMode === 0 ? 1 : LINE_PIXELS),
    );
    tip.hidden = true;
    if (event.shiftKey || Math.abs(across) > Math.abs(down)) timeline.move((view) => view.pan(across || down));
    else timeline.move((view) => view.zoom(2 ** (down / WHEEL_PIXELS_TO_DOUBLE), placeOf(event)[0]));
  }

  /** @param {PointerEvent} event */
  function showTip(event) {
    const place = placeOf(event);
    const hit = event.buttons === 0 ? scene.sliceAt(...place) : undefined;
    const band = event.buttons === 0 ? scene.bandAt(...place) : undefined;
    const [title, detail] = hit ? sliceText(hit) : [band?.text];
    [pointerX, tip.hidden, canvas.style.cursor] = [place[0], !hit && !band, hit ? "pointer" : ""];
    fill(tip, h("strong", {}, title), detail);
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
  }

  canvas.addEventListener("pointerdown", (press) => (press.shiftKey ? markSpan(press) : panOrSelect(press)));
  canvas.addEventListener("pointermove", showTip);
  canvas.addEventListener("pointerleave", () => ([pointerX, tip.hidden] = [undefined, true]));
  canvas.addEventListener("dblclick", (event) => {
    const hit = scene.sliceAt(...placeOf(event));
    if (hit) timeline.move((view) => view.show(hit.span, 1.5));
  });
  ruler.addEventListener("pointerdown", markSpan);
  map.addEventListener("pointerdown", (press) => drag(press, centreOn, (hasMoved) => !hasMoved && centreOn(press)));
  for (const surface of [canvas, ruler, map]) surface.addEventListener("wheel", onWheel, { passive: false });
  addEventListener("keydown", () => (tip.hidden = true), { signal: visit.signal });
  return () => pointerX;
}
