// A grid of ranks and steps, which shows whether one rank is always slow or the slow one changes.

import { svg } from "./dom.js";
import { count, percent, signed, time } from "./format.js";
import { builtIn } from "./report.js";
import { lengthOf, stepLink, stepsOf } from "./steps.js";
import { legend, note, switcher } from "./widgets.js";

const MOST_RANKS = 32;
const MOST_STEPS = 120;
const [WIDTH, ROW_HEIGHT] = [1200, 16];
/** A cell is at its strongest this far over the median. */
const FULL_EXCESS = 0.5;

/** @typedef {{rank: number, process: Exact, steps: Map<number, Step>}} Line */

/**
 * @param {Line[]} lines
 * @param {number[]} numbers the steps'
 * @param {(step: Step) => number | null} timeOf
 */
function grid(lines, numbers, timeOf) {
  const pitch = WIDTH / numbers.length;
  const columns = numbers.map((number, column) => {
    const steps = lines.map((line) => line.steps.get(number));
    const times = steps.flatMap((step) => (step && timeOf(step)) ?? []).sort((a, b) => a - b);
    // The lower one, so that the slower of two ranks stands out.
    const median = times[(times.length - 1) >> 1];
    return steps.map((step, row) => {
      const ns = step && timeOf(step);
      if (!step || ns == null) return null;
      const excess = median > 0 ? ns / median - 1 : 0;
      const box = { x: column * pitch, y: row * ROW_HEIGHT, width: pitch - 1, height: ROW_HEIGHT - 1 };
      const against = `${signed(100 * excess, percent)} against the median rank`;
      return svg(
        "a",
        { href: stepLink(lines[row].process, step), tabindex: -1 },
        svg("title", {}, `Rank ${lines[row].rank}, step ${number}: ${time(ns)}, ${against}`),
        svg("rect", { ...box, class: "cell" }),
        excess > 0 && svg("rect", { ...box, class: "excess", "fill-opacity": Math.min(1, excess / FULL_EXCESS) }),
      );
    });
  });
  const height = lines.length * ROW_HEIGHT;
  const axes = [
    lines.map(({ rank }, row) =>
      svg("text", { x: -6, y: row * ROW_HEIGHT + 12, "text-anchor": "end" }, `Rank ${rank}`),
    ),
    numbers.map(
      (number, column) =>
        column % Math.ceil(70 / pitch) === 0 &&
        svg("text", { x: column * pitch, y: height + 13 }, column === 0 ? `Step ${count(number)}` : count(number)),
    ),
  ];
  const frame = { viewBox: `-70 0 ${WIDTH + 70} ${height + 18}`, class: "chart rank-steps", role: "img" };
  return svg("svg", { ...frame, "aria-label": "Each rank's time in each step" }, axes, columns);
}

/**
 * @param {Recording} recording
 * @param {Map<number | null, Exact>} processes by rank
 * @param {AbortSignal} signal
 */
export async function rankSteps({ summary, typical_step }, processes, signal) {
  const all = [...new Set([...summary.stragglers, ...summary.ranks].map(({ rank }) => rank))];
  const isKept = (/** @type {Exact} */ id) => builtIn?.steps.some(({ process }) => process === id) ?? true;
  /** @type {Line[]} */
  const lines = [];
  for (const rank of all) {
    const process = processes.get(rank);
    if (process == null || !isKept(process) || lines.length === MOST_RANKS) continue;
    // The summary names a rank whose files are damaged.
    const { steps } = await stepsOf(process).catch(() => ({ steps: [] }));
    signal.throwIfAborted();
    if (steps.length > 0) lines.push({ rank, process, steps: new Map(steps.map((step) => [step.number, step])) });
  }
  if (lines.length < 2) return note(`This ${builtIn ? "report" : "recording"} lacks the steps of two ranks.`);
  lines.sort((a, b) => a.rank - b.rank);

  const steps = lines.flatMap((line) => [...line.steps.values()]);
  const known = [...new Set(steps.map(({ number }) => number))].sort((a, b) => a - b);
  const middle = known.indexOf(steps.find(({ start }) => start === typical_step?.[0])?.number ?? 0);
  const first = Math.max(0, Math.min(middle - MOST_STEPS / 2, known.length - MOST_STEPS));
  const numbers = known.slice(first, first + MOST_STEPS);
  /** @type {[string, string, () => Child][]} */
  const choices = [["length", "Length of the step", () => grid(lines, numbers, lengthOf)]];
  if (steps.some(({ compute_ns }) => compute_ns != null)) {
    choices.unshift([
      "compute",
      "Kernels' time, less collectives",
      () => grid(lines, numbers, (step) => step.compute_ns),
    ]);
  }
  return [
    switcher("steps", choices),
    legend([
      ["var(--band)", "No longer than the median rank in that step"],
      ["var(--bad)", `${100 * FULL_EXCESS}% longer, or more`],
    ]),
    lines.length < all.length && note(`These are ${count(lines.length)} of ${count(all.length)} ranks.`),
  ];
}
