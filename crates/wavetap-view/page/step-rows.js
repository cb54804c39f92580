// Fills the timeline's rows of steps as they come into view.

import { remark, stepBands } from "./bands.js";
import { areStepsAsked, partsOf, stepsOf } from "./steps.js";

/** Listing the steps of a process with more kernels takes seconds, in which pans and zooms are slower. */
const MOST_KERNELS_UNASKED = 200_000;

/**
 * @param {Recording} recording
 * @param {Exact} process
 * @param {(bands: import("./bands.js").Band[]) => void} draw
 */
async function drawSteps(recording, process, draw) {
  try {
    draw([remark("Finding the steps…")]);
    const listed = await stepsOf(process);
    draw(stepBands(recording, process, listed, new Map()));
    // The view opens on the typical step, so its causes of idle time show unasked.
    const typical = listed.steps.find(({ start }) => start === recording.typical_step?.[0]);
    if (!typical || process !== recording.summary.steady?.process) return;
    const parts = await partsOf(process, typical.number);
    draw(stepBands(recording, process, listed, new Map([[typical.number, parts]])));
  } catch (error) {
    draw([remark(`The steps cannot be shown: ${error instanceof Error ? error.message : error}`)]);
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
    const draw = (/** @type {import("./bands.js").Band[]} */ bands) => {
      row.lines = [bands];
      timeline.repaint();
    };
    const onClick = () => drawSteps(recording, process, draw);
    const own = recording.tracks.filter((track) => track.kind === "kernels" && track.process === process);
    const isShort = own.reduce((sum, { count }) => sum + count, 0) <= MOST_KERNELS_UNASKED;
    if (isShort || process === recording.summary.steady?.process || areStepsAsked(process)) void onClick();
    else draw([{ ...remark("Click to find this process's steps"), onClick }]);
  }
}
