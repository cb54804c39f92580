// Figures that were worked out and not measured. They all look alike, and unlike the others.

import { h } from "./dom.js";
import { MISSING, amount, count, time } from "./format.js";

/**
 * @param {string} text
 * @param {string} basis how it was worked out
 * @param {string} [interval]
 */
export function estimate(text, basis, interval) {
  return h("span", { class: "estimate", title: basis }, `≈ ${text}`, interval && h("small", {}, ` ${interval}`));
}

/**
 * The mark of a sentence that states an estimate.
 * @param {string} basis
 */
export const estimateBadge = (basis) => h("span", { class: "badge estimate", title: basis }, "estimate");

/**
 * Whether a row's times rest on a sample of its launches.
 * @param {Partial<Times>} row
 */
export const isSampled = ({ timed, count }) => timed != null && timed < Number(count);

/**
 * A figure of a row, marked if it rests on a sample.
 * @param {Partial<Times>} row
 * @param {string} text
 * @param {string} [interval]
 */
export function figureOf(row, text, interval) {
  if (!isSampled(row) || row.total_ns == null || text === MISSING) return text;
  const basis = `Estimated from ${count(row.timed)} of ${amount(Number(row.count), "launch", "launches")}`;
  return estimate(text, interval ? `${basis}, with its 95% interval` : basis, interval);
}

/**
 * A row's total time and, if that is an estimate, its 95% interval.
 * @param {Partial<Times>} row
 */
export function totalTime(row) {
  return figureOf(row, time(row.total_ns), row.margin_ns == null ? undefined : `± ${time(row.margin_ns)}`);
}

const FROM_SAMPLE = "Estimated from a sample of the launches";

/**
 * A figure that is an estimate if its recording was made with `--light`.
 * @param {boolean | undefined} isEstimate
 * @param {string} text
 * @param {number | null} [margin_ns] half the width of its 95% interval
 */
export function estimateIf(isEstimate, text, margin_ns) {
  if (!isEstimate || text === MISSING) return text;
  if (margin_ns == null) return estimate(text, FROM_SAMPLE);
  return estimate(text, `${FROM_SAMPLE}, with its 95% interval`, `± ${time(margin_ns)}`);
}

/** @param {Summary} summary */
export const isLight = ({ caveats }) => caveats.some(({ kind }) => kind === "estimated");
