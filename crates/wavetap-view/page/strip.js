// A lane's thin slices as one row of pixels. Stretching that is much faster than a rectangle for each.

const canvas = document.createElement("canvas");
const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d", { willReadFrequently: true }));

/** @type {Map<string, number>} */
const parsed = new Map();

/**
 * A colour's red, green and blue, in the order that an image keeps them.
 * @param {string} colour
 */
export function channelsOf(colour) {
  if (!parsed.has(colour)) {
    // A canvas gives any opaque colour back as #rrggbb.
    pen.fillStyle = colour;
    const [, red, green, blue] = pen.fillStyle.match(/#(..)(..)(..)/) ?? [];
    parsed.set(colour, parseInt(blue + green + red, 16));
  }
  return parsed.get(colour) ?? 0;
}

export class Strip {
  #isEmpty = true;

  /** @param {number} width */
  constructor(width) {
    if (canvas.width !== width) Object.assign(canvas, { width, height: 1 });
    this.image = new ImageData(width, 1);
    this.pixels = new Uint32Array(this.image.data.buffer);
  }

  /**
   * It takes whole pixels, and at least one.
   * @type {(channels: number, alpha: number, left: number, right: number) => void}
   */
  add(channels, alpha, left, right) {
    const from = Math.max(0, Math.round(left));
    const [to, pixel] = [Math.max(from + 1, Math.round(right)), channels | (Math.round(255 * alpha) << 24)];
    for (let x = from; x < to; x++) this.pixels[x] = pixel;
    this.#isEmpty = false;
  }

  /**
   * Draws it, and clears it for the next lane.
   * @type {(target: CanvasRenderingContext2D, top: number, height: number) => void}
   */
  flush(target, top, height) {
    if (this.#isEmpty) return;
    pen.putImageData(this.image, 0, 0);
    Object.assign(target, { globalAlpha: 1, imageSmoothingEnabled: false });
    target.drawImage(canvas, 0, top, canvas.width, height);
    this.pixels.fill(0);
    this.#isEmpty = true;
  }
}
