// Figures that were worked out and not measured. They all look alike, and unlike the others.

import { h } from "./dom.js";
import { amount, count, time } from "./format.js";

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
  if (!isSampled(row) || row.total_ns == null) return text;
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
