// The stretch of time that is shown. Its start is a BigInt, since a number would round nanoseconds.

const SHORTEST_NS = 50;

/** @param {number} ns */
const whole = (ns) => BigInt(Math.round(ns));

export class Viewport {
  /** @param {Span} extent */
  constructor(extent) {
    this.extent = extent;
    this.start = extent.start;
    this.span = SHORTEST_NS;
    /** In CSS pixels. */
    this.width = 1;
    this.showAll();
  }

  get end() {
    return this.start + whole(this.span);
  }

  /** @param {bigint} time */
  x(time) {
    return (Number(time - this.start) * this.width) / this.span;
  }

  /** @param {number} x */
  time(x) {
    return this.start + whole((x * this.span) / this.width);
  }

  /**
   * Keeps some of the recording in view.
   * @param {bigint} start
   * @param {number} span
   */
  set(start, span) {
    this.span = this.#allowed(span);
    const half = whole(this.span / 2);
    const [first, last] = [this.extent.start - half, this.extent.end - half];
    this.start = start < first ? first : start > last ? last : start;
  }

  /** @param {number} span */
  #allowed(span) {
    return Math.round(Math.max(SHORTEST_NS, Math.min(span, 2 * Number(this.extent.end - this.extent.start))));
  }

  /**
   * @param {number} factor above 1 shows more
   * @param {number} x the place that stays
   */
  zoom(factor, x = this.width / 2) {
    const span = this.#allowed(this.span * factor);
    this.set(this.start + whole(((this.span - span) * x) / this.width), span);
  }

  /** @param {number} pixels */
  pan(pixels) {
    const ns = (pixels * this.span) / this.width;
    this.set(this.start + whole(Math.sign(ns) * Math.max(1, Math.abs(ns))), this.span);
  }

  /**
   * @param {Span} span
   * @param {number} room how many times its length to show
   */
  show({ start, end }, room) {
    const span = this.#allowed(Number(end - start) * room);
    this.set((start + end) / 2n - whole(span / 2), span);
  }

  showAll() {
    this.show(this.extent, 1.03);
  }

  /**
   * Pans to a span that is out of view.
   * @param {Span} span
   */
  reveal({ start, end }) {
    if (end < this.start || start > this.end) this.set(start - whole(this.span / 3), this.span);
  }
}

/**
 * @param {{start: Exact, end: Exact}} event
 * @returns {Span}
 */
export const spanOf = ({ start, end }) => ({ start: BigInt(start), end: BigInt(end) });
