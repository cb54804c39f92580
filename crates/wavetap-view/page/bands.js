// What the timeline shows that is no event: steps, idle time, examples of advice, losses, pauses, and unfinished launches.

import { amount, count, time } from "./format.js";
import { builtIn } from "./report.js";
import { CAUSE_COLOURS, ROLES, causeText, lengthOf } from "./steps.js";

/**
 * @typedef {object} Band
 * @property {bigint | null} start null if it is not known, as for `end`
 * @property {bigint | null} end
 * @property {string} text
 * @property {"bad" | "warn" | "faint" | "accent" | "good"} tone
 * @property {string} [fill] a colour of its own, which it is filled with
 * @property {boolean} [isKnown] the others mark what is not known, and are hatched
 * @property {number} [level] from 0 to 1, if it is a value's bar
 * @property {() => unknown} [onClick]
 * @property {{step?: Exact}} [selects] if a click selects its span. For a step, it has the process
 */

/**
 * @typedef {object} BandRow
 * @property {string} title
 * @property {Band[][]} lines
 * @property {boolean} [isAlarm] it shows even in a group that is closed
 * @property {Band[]} [pauses] when the process's tracks were not recorded
 * @property {Exact} [awaitsStepsOf] a process, until its steps have been asked for
 * @property {BandRow} [idle] for a row of steps, the row that shows why the GPU was idle in them
 */

const MOST_LINES = 5;
const CAUSES_IN_BAND = 2;
const STATES = ["failed", "running", "unknown", "queued"];

/** @param {Exact | null | undefined} time */
const exact = (time) => (time == null ? null : BigInt(time));

/**
 * @param {Recording["losses"]} losses
 * @returns {Band[][]}
 */
function lossLines(losses) {
  return losses.map(({ kind, count: lost, reason }) => {
    const what = `${lost == null ? "an unknown number of" : count(lost)} ${kind.replace("api_calls", "API calls")}`;
    return [{ start: null, end: null, tone: "bad", text: `Lost ${what}, at times that are not known: ${reason}` }];
  });
}

/**
 * @param {Unfinished[]} launches
 * @returns {Band[][]}
 */
function unfinishedLines(launches) {
  const ordered = launches.toSorted((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state));
  return ordered.slice(0, MOST_LINES).map(({ name, state, queue, start_ns, launched_ns, range_names }, at) => {
    const more =
      at + 1 === MOST_LINES && ordered.length > MOST_LINES
        ? `, and ${amount(ordered.length - MOST_LINES, "other")}`
        : "";
    const where = (queue == null ? "" : ` on queue ${queue}`) + (range_names ? ` in ${range_names}` : "");
    const text = `Never finished (${state}): ${name ?? "unnamed work"}${where}${more}`;
    return [{ start: exact(start_ns ?? launched_ns), end: null, tone: state === "queued" ? "warn" : "bad", text }];
  });
}

/**
 * @param {Recording["windows"]} windows
 * @param {Recording["pauses"]} stretches
 * @returns {BandRow}
 */
function captureRow(windows, stretches) {
  /** @type {(stretch: Stretch, tone: Band["tone"], text: string) => Band} */
  const band = ({ start_ns, end_ns }, tone, text) => ({ start: exact(start_ns), end: exact(end_ns), tone, text });
  const pauses = stretches.map((one) =>
    band(one, "faint", one.reason === "discarded" ? "Discarded by the flight recorder" : "Not recorded: paused"),
  );
  const opened = windows.map((one) => band(one, "accent", `Window ${one.window_id}, opened by ${one.opened_by}`));
  const all = [...opened.map((one) => ({ ...one, isKnown: true })), ...pauses];
  return { title: "Capture", lines: all.length > 0 ? [all] : [], pauses };
}

/**
 * @param {Advice[]} advice
 * @returns {Band[][]}
 */
function adviceLines(advice) {
  const bands = advice.flatMap(({ title, example_ns }) => {
    const [start, end] = example_ns?.map(BigInt) ?? [];
    const text = `Example: ${title.slice(title.indexOf(": ") + 2)}`;
    return example_ns ? [{ start, end, text, tone: /** @type {const} */ ("warn"), isKnown: true, selects: {} }] : [];
  });
  /** @type {typeof bands[]} */
  const lines = [];
  for (const band of bands) {
    const free = lines.find((line) => line.every(({ start, end }) => end <= band.start || band.end <= start));
    if (free) free.push(band);
    else lines.push([band]);
  }
  return lines;
}

/**
 * A band along the whole of a row.
 * @param {string} text
 * @returns {Band}
 */
export const remark = (text) => ({ start: null, end: null, tone: "faint", text, isKnown: true });

/** @param {Parts | null | undefined} parts */
function idleText(parts) {
  if (!parts) return "Click to see where its time went";
  const about = parts.is_estimate ? "≈ " : "";
  const causes = parts.idle.slice(0, CAUSES_IN_BAND).map(({ words, ns }) => `${words} for ${about}${time(ns)}`);
  return `The GPU ${[`runs kernels for ${about}${time(parts.busy_ns)}`, ...causes].join(", and ")}`;
}

/**
 * @param {Recording} recording
 * @param {Exact} process
 * @param {Steps} listed
 * @param {Map<number, Parts | null>} explained by the steps' numbers
 * @param {(step: Step) => unknown} explain
 * @returns {Band[]}
 */
export function stepBands({ typical_step }, process, { steps, is_cut }, explained, explain) {
  if (steps.length === 0) return [remark("No steps were found in this process")];
  /** @type {Band[]} */
  const bands = steps.map((step) => {
    const role = step.start === typical_step?.[0] ? "typical" : ROLES[step.role];
    return {
      start: BigInt(step.start),
      end: BigInt(step.end),
      text: `Step ${step.number} (${role}): ${time(lengthOf(step))}. ${idleText(explained.get(step.number))}`,
      tone: step.role === "steady" ? "good" : "faint",
      isKnown: true,
      selects: { step: process },
      onClick: () => explain(step),
    };
  });
  if (!is_cut) return bands;
  const beyond = remark("Any steps here are not drawn. `wavetap steps` lists them all");
  return [{ ...beyond, end: bands[0].start }, ...bands, { ...beyond, start: bands[bands.length - 1].end }];
}

/**
 * @param {Steps} listed
 * @param {Map<number, Parts | null>} explained by the steps' numbers
 * @param {(step: Step) => unknown} explain
 * @returns {Band[]}
 */
export function idleBands({ steps }, explained, explain) {
  /** @type {(step: Step) => Band[]} */
  const bandsOf = (step) => {
    const parts = explained.get(step.number);
    if (parts === undefined) {
      const offer = remark("Click to see why the GPU was idle in this step");
      return [{ ...offer, start: BigInt(step.start), end: BigInt(step.end), onClick: () => explain(step) }];
    }
    return (parts?.stretches ?? []).map((stretch) => {
      const part = parts?.idle.find(({ cause }) => cause === stretch.cause);
      return {
        start: BigInt(stretch.start),
        end: BigInt(stretch.end),
        text: `${time(lengthOf(stretch))}: the GPU ${part ? causeText(part) : "is idle"}`,
        tone: "faint",
        fill: CAUSE_COLOURS[stretch.cause],
        isKnown: true,
        selects: {},
      };
    });
  };
  return steps.flatMap(bandsOf);
}

/**
 * Each process's rows, by its id. Those of the whole run are under 0.
 * @param {Recording} recording
 */
export function bandRows({ losses, unfinished, windows, pauses, summary, tracks }) {
  const launchers = new Set(tracks.flatMap(({ kind, process }) => (kind === "kernels" ? (process ?? []) : [])));
  const advised = summary.steady?.process ?? (launchers.size === 1 ? [...launchers][0] : null);
  const stepping = new Set(
    builtIn?.steps.map(({ process }) => process) ?? (summary.steady ? [summary.steady.process, ...launchers] : []),
  );
  const troubled = [losses, unfinished, windows, pauses].flat().map(({ process }) => process);
  /** @type {Map<Exact, BandRow[]>} */
  const rows = new Map();
  for (const id of new Set([...troubled, ...stepping, ...launchers])) {
    const isOwn = (/** @type {{process: Exact}} */ { process }) => process === id;
    const isExplained = id === summary.steady?.process && !summary.steady.is_estimate && !summary.advice_withheld;
    const idle = { title: "GPU idle", lines: isExplained ? [[]] : [] };
    const all = [
      { title: "Lost", lines: lossLines(losses.filter(isOwn)), isAlarm: true },
      captureRow(windows.filter(isOwn), pauses.filter(isOwn)),
      { title: "Unfinished", lines: unfinishedLines(unfinished.filter(isOwn)), isAlarm: true },
      { title: "Steps", lines: stepping.has(id) ? [[]] : [], awaitsStepsOf: id, idle },
      idle,
      { title: "Advice", lines: id === advised ? adviceLines(summary.advice) : [] },
    ];
    rows.set(
      id,
      all.filter(({ lines }) => lines.length > 0),
    );
  }
  if (summary.runs_cut_short > 0) {
    const text = "The recording was cut short, or is still being made. What came later is missing";
    rows.set(0, [
      { title: "Cut short", lines: [[{ start: null, end: null, tone: "warn", text }]], isAlarm: true },
      ...(rows.get(0) ?? []),
    ]);
  }
  return rows;
}
