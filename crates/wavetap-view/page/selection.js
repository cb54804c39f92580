// Selecting an event or a span, and the panel that tells of it.

import { remember } from "./address.js";
import { ask } from "./ask.js";
import { eventPanel, slicePanel } from "./details.js";
import { Panel } from "./panel.js";
import { builtIn } from "./report.js";
import { spanPanel } from "./statistics.js";
import { spanOf } from "./viewport.js";
import { failure, isAbort } from "./widgets.js";

/** How many times an event's length is shown when the view goes to it. */
const ROOM = 3;

export class Selection {
  panel = new Panel(() => this.clear());
  #asking = new AbortController();

  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.scene = timeline.scene;
    timeline.visit.signal.addEventListener("abort", () => this.#asking.abort());
  }

  /** A new question takes the place of the one that is out. */
  #restart() {
    this.#asking.abort();
    this.#asking = new AbortController();
    return this.#asking.signal;
  }

  /** @param {Child} contents */
  #show(contents) {
    if (this.panel.hasFocus) this.timeline.scroller.focus({ preventScroll: true });
    this.panel.show(contents);
    this.#changed();
  }

  #changed() {
    this.timeline.measure();
    this.timeline.search.showTally();
  }

  clear() {
    this.#restart();
    [this.scene.selected, this.scene.marked] = [null, null];
    this.panel.hide();
    remember({ event: null, step: null });
    this.#changed();
  }

  /**
   * @param {string | ((signal: AbortSignal) => Promise<string | null | undefined>)} which an id, or how to find one
   * @param {"stay" | "scroll" | "reveal" | "zoom"} motion what the view does, each of which includes those before it
   */
  async select(which, motion) {
    const { timeline, scene } = this;
    const signal = this.#restart();
    try {
      const id = typeof which === "string" ? which : await which(signal);
      if (!id) return;
      const event = await ask("event", { id }, signal);
      scene.selected = event;
      remember({ event: id });
      this.#show(eventPanel(timeline.visit.recording, event, (id) => this.select(id, "reveal")));
      if (motion === "stay") return;
      const span = spanOf(event);
      const isTooThin = scene.viewport.x(span.end) - scene.viewport.x(span.start) < 4 && span.end > span.start;
      if (motion !== "scroll")
        timeline.move((view) => (motion === "zoom" && isTooThin ? view.show(span, 4 * ROOM) : view.reveal(span)));
      timeline.revealLane(event.lane);
    } catch (error) {
      if (!isAbort(error)) this.#show(failure(error));
    }
  }

  /** @param {import("./scene.js").Hit} hit */
  async selectSlice(hit) {
    const { number: lane, span, label } = hit;
    if (!builtIn) return this.select((signal) => ask("pick", { lane, span }, signal), "scroll");
    const event = {
      id: "",
      kind: hit.lane.track.kind,
      lane,
      label,
      start: String(span.start),
      end: String(span.end),
      unfinished: false,
    };
    this.scene.selected = event;
    this.#show(slicePanel(this.timeline.visit.recording, hit, builtIn.kernels));
    this.timeline.revealLane(lane);
  }

  /**
   * Selects along the lane, or whatever is in the middle of the view.
   * @param {boolean} backwards
   */
  step(backwards) {
    const { selected } = this.scene;
    if (!selected) return this.stepLane(1);
    if (builtIn) return this.timeline.move((view) => view.pan(view.width * (backwards ? -0.1 : 0.1)));
    const search = { lane: selected.lane, from: selected.id, backwards };
    return this.select((signal) => ask("search", search, signal), "reveal");
  }

  /**
   * Selects the nearest slice in the next lane that has any in view.
   * @param {1 | -1} direction
   */
  async stepLane(direction) {
    const { scene, timeline } = this;
    const { viewport, selected } = scene;
    const numbers = [...scene.layout.lanes.keys()];
    const at = numbers.indexOf(selected?.lane ?? -1);
    const own = selected && spanOf(selected);
    const x = own
      ? (Math.max(0, viewport.x(own.start)) + Math.min(viewport.width, viewport.x(own.end))) / 2
      : viewport.width / 2;
    for (const number of direction > 0 ? numbers.slice(at + 1) : numbers.slice(0, Math.max(0, at)).reverse()) {
      // Lanes that far off have not been fetched, so this press only scrolls to them.
      if (!scene.drawn.lanes.has(number)) return timeline.revealLane(number);
      const hit = scene.nearest(number, x);
      if (!hit) continue;
      await this.selectSlice(hit);
      return timeline.revealLane(number);
    }
  }

  followLink() {
    const [first] = this.scene.selected?.links ?? [];
    return first && this.select(first.id, "reveal");
  }

  zoom() {
    const { selected, marked } = this.scene;
    if (selected) this.timeline.move((view) => view.show(spanOf(selected), ROOM));
    else if (marked) this.timeline.move((view) => view.show(marked, 1.2));
  }

  /** Marks the selected event's span, or else the view's. */
  mark() {
    const { selected, viewport } = this.scene;
    this.scene.marked = selected ? spanOf(selected) : { start: viewport.start, end: viewport.end };
    this.showSpan();
  }

  /** @param {Exact | null} [step] a process, if the span is one of its steps */
  showSpan(step) {
    const { marked } = this.scene;
    if (!marked) return;
    this.scene.selected = null;
    remember({ event: null, step });
    this.#show(spanPanel(this.timeline.visit.recording, marked, step, this.#restart()));
  }
}
