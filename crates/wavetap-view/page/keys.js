// The keyboard on the timeline.

import { isShortcut } from "./dom.js";

/** Zoom and pan for each second that a key is held. They go by place, so they suit any layout. */
const MOTIONS = new Map([
  ["KeyW", [-1, 0]],
  ["KeyS", [1, 0]],
  ["KeyA", [0, -1]],
  ["KeyD", [0, 1]],
]);
const DOUBLINGS_A_SECOND = 4;
const WIDTHS_A_SECOND = 1.1;
/** A tap, however brief, moves as far as this long a hold. */
const TAP_SECONDS = 0.1;

/**
 * @param {import("./timeline.js").Timeline} timeline
 * @param {() => number | undefined} pointerX
 */
export function listenToKeys(timeline, pointerX) {
  const { scene, selection, visit } = timeline;
  /** @type {Map<string, number>} The time up to which each held key has had its effect. */
  const held = new Map();
  let frame = 0;

  /** The pointer's place stays as the view zooms, or else the selection's. */
  function anchor() {
    const x = pointerX() ?? (scene.selected && scene.viewport.x(BigInt(scene.selected.start)));
    return x != null && x >= 0 && x <= scene.viewport.width ? x : undefined;
  }

  /** @type {(code: string, seconds: number) => void} */
  const apply = (code, seconds) => {
    const [zoom, pan] = MOTIONS.get(code) ?? [0, 0];
    timeline.move((view) =>
      zoom
        ? view.zoom(2 ** (zoom * DOUBLINGS_A_SECOND * seconds), anchor())
        : view.pan(pan * WIDTHS_A_SECOND * view.width * seconds),
    );
  };

  function onFrame() {
    const now = performance.now() / 1000;
    for (const [code, until] of held) {
      if (now <= until) continue;
      apply(code, Math.min(now - until, TAP_SECONDS));
      held.set(code, now);
    }
    frame = held.size > 0 && !visit.signal.aborted ? requestAnimationFrame(onFrame) : 0;
  }

  /** @type {Record<string, () => unknown>} */
  const actions = {
    0: () => timeline.move((view) => view.showAll()),
    h: () => timeline.showTypicalStep(),
    f: () => selection.zoom(),
    l: () => selection.followLink(),
    m: () => selection.mark(),
    ArrowLeft: () => selection.step(true),
    ArrowRight: () => selection.step(false),
    ArrowUp: () => selection.stepLane(-1),
    ArrowDown: () => selection.stepLane(1),
    Escape: () => selection.clear(),
  };

  /** @param {KeyboardEvent} event */
  function onKeyDown(event) {
    const scrollsPanel = /^Arrow(Up|Down)/.test(event.key) && selection.panel.hasFocus;
    if (!isShortcut(event) || scrollsPanel) return;
    const key = event.key.length === 1 ? event.key.toLowerCase() : event.key;
    if (MOTIONS.has(event.code)) {
      if (!held.has(event.code)) {
        apply(event.code, TAP_SECONDS);
        held.set(event.code, performance.now() / 1000 + TAP_SECONDS);
      }
      frame ||= requestAnimationFrame(onFrame);
    } else if (Object.hasOwn(actions, key)) {
      actions[key]();
    } else {
      return;
    }
    event.preventDefault();
  }

  addEventListener("keydown", onKeyDown, { signal: visit.signal });
  addEventListener("keyup", ({ code }) => held.delete(code), { signal: visit.signal });
  addEventListener("blur", () => held.clear(), { signal: visit.signal });
}
