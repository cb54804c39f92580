// Numbers as people read them. What is missing is a dash, never 0.

export const MISSING = "–";

/** @typedef {number | null | undefined} Maybe */

/**
 * Three significant digits, in the largest of `units` that leaves a whole part.
 * @param {Maybe} value
 * @param {string[]} units each is 1000 of the last
 */
function scaled(value, units) {
  if (value == null) return MISSING;
  let [size, unit] = [Math.abs(value), 0];
  while (size >= 999.5 && unit + 1 < units.length) [size, unit] = [size / 1000, unit + 1];
  const decimals = unit === 0 && Number.isInteger(size) ? 0 : Number(size < 99.95) + Number(size < 9.995);
  return `${value < 0 ? "−" : ""}${size.toFixed(decimals)} ${units[unit]}`.trim();
}

/** @param {Maybe} ns */
export const time = (ns) => scaled(ns == null ? null : Math.round(ns), ["ns", "µs", "ms", "s"]);

/** @param {Maybe} value */
export const bytes = (value) => scaled(value, ["B", "kB", "MB", "GB", "TB"]);

/** @param {Maybe} value */
export const bandwidth = (value) => (value == null ? MISSING : `${bytes(value)}/s`);

/** @param {Maybe | bigint} value */
export const count = (value) => value?.toLocaleString("en-US") ?? MISSING;

/**
 * @param {number} value
 * @param {string} one
 * @param {string} many
 */
export const amount = (value, one, many = plural(one)) => `${count(value)} ${Number(value) === 1 ? one : many}`;

/** @param {Maybe} value */
export function percent(value) {
  if (value == null || !Number.isFinite(value)) return MISSING;
  return value > 0 && value < 0.05 ? "<0.1%" : `${value.toFixed(1)}%`;
}

/**
 * At least three significant digits.
 * @param {Maybe} value
 */
export function number(value) {
  if (value == null) return MISSING;
  const size = Math.abs(value);
  if (size !== 0 && (size < 1e-4 || size >= 1e15)) return Number(value).toExponential(2);
  return size >= 99.95 || Number.isInteger(value) ? count(Math.round(value)) : value.toPrecision(3);
}

/**
 * @param {Maybe} value
 * @param {(size: number) => string} format
 */
export function signed(value, format) {
  if (value == null) return MISSING;
  return (value > 0 ? "+" : value < 0 ? "−" : "") + format(Math.abs(value));
}

/**
 * Seconds, with digits in threes down to those that `step` changes: `1.250 300 s`.
 * @param {bigint} ns
 * @param {number} step
 */
export function moment(ns, step = 1) {
  const digits = (ns < 0n ? -ns : ns).toString().padStart(10, "0");
  const groups = [1e9, 1e6, 1e3]
    .filter((unit) => step < unit)
    .map((_, at) => digits.slice(-9).slice(3 * at, 3 * at + 3));
  return `${ns < 0n ? "−" : ""}${digits.slice(0, -9)}${groups.length > 0 ? "." : ""}${groups.join(" ")} s`;
}

/**
 * What follows "Device": its id or, where that is a hash, its ranks.
 * @param {Summary} summary
 * @param {unknown} id
 */
export const deviceLabel = ({ devices }, id) => devices.find(({ device }) => device === id)?.label ?? String(id);

/**
 * A sampled counter's value.
 * @param {Maybe} value
 * @param {Pick<Track, "unit" | "variety"> | undefined} track
 */
export function sample(value, track) {
  if (value == null) return MISSING;
  const unit = track?.unit ?? "";
  const per = track?.variety === "rate" ? "/s" : "";
  if (unit === "%") return percent(value);
  if (unit === "bytes") return bytes(value) + per;
  if (Math.abs(value) < 1) return `${number(value)} ${unit}`.trim() + per;
  return (
    scaled(
      value,
      ["", "k", "M", "G", "T"].map((prefix) => prefix + unit),
    ) + per
  );
}

/** @param {string} noun */
export const plural = (noun) => noun + (noun.endsWith("s") ? "es" : "s");

/** @type {Record<Kind, string>} */
export const KIND_TITLES = {
  kernels: "Kernels",
  copies: "Copies",
  graph_launches: "Graphs",
  ranges: "Ranges",
  api_calls: "API calls",
  host_samples: "Python",
  samples: "Samples",
  allocations: "Allocations",
};

/**
 * Whether a table's events are values over time, and not things that have names.
 * @param {Kind} kind
 */
export const hasValues = (kind) => kind === "samples" || kind === "allocations";

/** @param {string} text */
export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1).replace(/\.?$/, ".");
