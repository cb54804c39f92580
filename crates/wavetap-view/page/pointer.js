// The mouse on the timeline: the wheel, drags, clicks, and the tip that follows it.

import { sliceText } from "./details.js";
import { fill, h } from "./dom.js";
import { drag } from "./drag.js";

const WHEEL_PIXELS_TO_DOUBLE = 260;
const LINE_PIXELS = 32;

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
  let wasDragged = false;
  /** @type {Span | undefined} What the last single click selected. */
  let clicked;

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
    drag(press, stretch, (hasMoved) => (wasDragged = hasMoved) && selection.showSpan());
  }

  /** @param {PointerEvent} press */
  function pan(press) {
    const [{ start }, { scrollTop }] = [viewport, scroller];
    const follow = (/** @type {PointerEvent} */ event) => {
      scroller.scrollTop = scrollTop - (event.clientY - press.clientY);
      viewport.set(start + viewport.time(press.clientX) - viewport.time(event.clientX), viewport.span);
      timeline.update();
    };
    drag(press, follow, (hasMoved) => (wasDragged = hasMoved));
  }

  /** @param {MouseEvent} click */
  function select(click) {
    if (wasDragged || click.shiftKey) return;
    const [hit, band] = [scene.sliceAt(...placeOf(click)), scene.bandAt(...placeOf(click))];
    if (hit) {
      clicked = hit.span;
      void selection.selectSlice(hit);
    } else if (band?.selects && band.start != null && band.end != null) {
      scene.marked = clicked = { start: band.start, end: band.end };
      selection.showSpan(band.selects.step);
      band.onClick?.();
    } else if (band?.onClick) {
      band.onClick();
    } else {
      selection.clear();
    }
  }

  /**
   * The first click opens the panel and may scroll the tracks, so the second can land on anything.
   * @param {MouseEvent} click
   */
  function zoomIfSecond(click) {
    const span = click.detail > 1 && clicked;
    if (click.detail <= 1) clicked = undefined;
    if (!span) return;
    click.preventDefault();
    click.stopPropagation();
    if (click.type === "click") timeline.move((view) => view.show(span, 1.5));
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
    [pointerX, tip.hidden, canvas.style.cursor] = [
      place[0],
      !hit && !band,
      hit || band?.selects || band?.onClick ? "pointer" : "",
    ];
    fill(tip, h("strong", {}, title), detail);
    tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 8))}px`;
    tip.style.top = `${Math.min(event.clientY + 16, innerHeight - tip.offsetHeight - 8)}px`;
  }

  canvas.addEventListener("pointerdown", (press) => (press.shiftKey ? markSpan(press) : pan(press)));
  canvas.addEventListener("click", select);
  canvas.addEventListener("pointermove", showTip);
  canvas.addEventListener("pointerleave", () => ([pointerX, tip.hidden] = [undefined, true]));
  visit.root.addEventListener("mousedown", zoomIfSecond, { capture: true });
  visit.root.addEventListener("click", zoomIfSecond, { capture: true });
  ruler.addEventListener("pointerdown", markSpan);
  map.addEventListener("pointerdown", (press) => drag(press, centreOn, (hasMoved) => !hasMoved && centreOn(press)));
  for (const surface of [canvas, ruler, map]) surface.addEventListener("wheel", onWheel, { passive: false });
  addEventListener("keydown", () => (tip.hidden = true), { signal: visit.signal });
  return () => pointerX;
}
