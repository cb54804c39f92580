// Tells a drag from a click.

/** A press that moves less is a click. */
const SLOP_PIXELS = 4;

/**
 * Follows a press until it is let go.
 * @param {PointerEvent} press
 * @param {(event: PointerEvent) => void} onMove
 * @param {(hasMoved: boolean) => void} onEnd
 */
export function drag(press, onMove, onEnd) {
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
