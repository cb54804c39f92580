// What the timeline shows that is no event: losses, pauses, and launches that never finished.

import { amount, count } from "./format.js";

/**
 * @typedef {object} Band
 * @property {bigint | null} start null if it is not known, as for `end`
 * @property {bigint | null} end
 * @property {string} text
 * @property {"bad" | "warn" | "faint" | "accent"} tone
 */

/** @typedef {{title: string, lines: Band[][]}} BandRow */

const MOST_LINES = 5;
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
 * @param {Recording["pauses"]} pauses
 * @returns {Band[][]}
 */
function captureLines(windows, pauses) {
  /** @type {(stretch: Stretch, tone: Band["tone"], text: string) => Band} */
  const band = ({ start_ns, end_ns }, tone, text) => ({ start: exact(start_ns), end: exact(end_ns), tone, text });
  const all = [
    ...windows.map((one) => band(one, "accent", `Window ${one.window_id}, opened by ${one.opened_by}`)),
    ...pauses.map((one) =>
      band(one, "faint", one.reason === "discarded" ? "Discarded by the flight recorder" : "Not recorded: paused"),
    ),
  ];
  return all.length > 0 ? [all] : [];
}

/**
 * Each process's rows, by its id. Those of the whole run are under 0.
 * @param {Recording} recording
 */
export function bandRows({ losses, unfinished, windows, pauses, summary }) {
  const ids = new Set([losses, unfinished, windows, pauses].flat().map(({ process }) => process));
  /** @type {Map<Exact, BandRow[]>} */
  const rows = new Map();
  for (const id of ids) {
    const isOwn = (/** @type {{process: Exact}} */ { process }) => process === id;
    const all = [
      { title: "Lost", lines: lossLines(losses.filter(isOwn)) },
      { title: "Capture", lines: captureLines(windows.filter(isOwn), pauses.filter(isOwn)) },
      { title: "Unfinished", lines: unfinishedLines(unfinished.filter(isOwn)) },
    ];
    rows.set(
      id,
      all.filter(({ lines }) => lines.length > 0),
    );
  }
  if (summary.runs_cut_short > 0) {
    const text = "The recording was cut short, or is still being made. What came later is missing";
    rows.set(0, [
      { title: "Cut short", lines: [[{ start: null, end: null, tone: "warn", text }]] },
      ...(rows.get(0) ?? []),
    ]);
  }
  return rows;
}
