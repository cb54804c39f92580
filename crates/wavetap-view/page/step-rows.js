// Fills the timeline's rows of steps and of idle time as they come into view.

import { idleBands, remark, stepBands } from "./bands.js";
import { areStepsAsked, partsOf, stepsOf } from "./steps.js";

/** @typedef {import("./bands.js").Band} Band */

/** Listing the steps of a process with more kernels takes seconds, in which pans and zooms are slower. */
const MOST_KERNELS_UNASKED = 200_000;

/**
 * @param {Recording} recording
 * @param {Exact} process
 * @param {(steps: Band[], idle?: Band[]) => void} draw
 */
async function drawSteps(recording, process, draw) {
  /** @type {(error: unknown) => string} */
  const reason = (error) => (error instanceof Error ? error.message : String(error));
  try {
    draw([remark("Finding the steps…")]);
    const listed = await stepsOf(process);
    /** @type {Map<number, Parts | null>} */
    const explained = new Map();
    const steps = () => stepBands(recording, process, listed, explained, explain);
    const redraw = () => draw(steps(), idleBands(listed, explained, explain));
    const explain = async (/** @type {Step} */ { number, start, end }) => {
      try {
        explained.set(number, await partsOf(process, number));
        redraw();
      } catch (error) {
        const others = idleBands(listed, new Map([...explained, [number, null]]), explain);
        draw(steps(), [...others, { ...remark(reason(error)), start: BigInt(start), end: BigInt(end) }]);
      }
    };
    redraw();
    // The view opens on the typical step, so its causes of idle time show unasked.
    const typical = listed.steps.find(({ start }) => start === recording.typical_step?.[0]);
    if (typical && process === recording.summary.steady?.process) await explain(typical);
  } catch (error) {
    draw([remark(`The steps cannot be shown: ${reason(error)}`)]);
  }
}

/** @param {import("./timeline.js").Timeline} timeline */
export function fillStepRows(timeline) {
  const { recording } = timeline.visit;
  for (const box of timeline.scene.layout.rows) {
    const { row } = box;
    const process = row.awaitsStepsOf;
    if (process == null || !timeline.scene.isVisible(box)) continue;
    delete row.awaitsStepsOf;
    const draw = (/** @type {Band[]} */ steps, /** @type {Band[]} */ idle = []) => {
      row.lines = [steps];
      if (row.idle?.lines.length) row.idle.lines[0] = idle;
      timeline.repaint();
    };
    const onClick = () => drawSteps(recording, process, draw);
    const own = recording.tracks.filter((track) => track.kind === "kernels" && track.process === process);
    const isShort = own.reduce((sum, { count }) => sum + count, 0) <= MOST_KERNELS_UNASKED;
    if (isShort || process === recording.summary.steady?.process || areStepsAsked(process)) void onClick();
    else draw([{ ...remark("Click to find this process's steps"), onClick }]);
  }
}
