// Arranges the tracks under their ranks, processes and devices, and gives each a place.

import { poolKind } from "./allocations.js";
import { bandRows } from "./bands.js";
import { deviceLabel, hasValues, sample } from "./format.js";

/** @typedef {Partial<import("./bands.js").BandRow> & {key: string, title: string, detail: string, track?: Track}} Row */
/** @typedef {{key: string, title: string, detail: string, rows: Row[], startsOpen?: boolean}} Group */
/** @typedef {{top: number, height: number}} Box */
/** @typedef {Box & {track: Track, role: Track["lanes"][0]["role"], isPreview?: boolean}} PlacedLane */

/**
 * @typedef {object} Layout
 * @property {(Box & {group: Group, isOpen: boolean})[]} headers
 * @property {(Box & {row: Row, group: Group})[]} rows
 * @property {Map<number, PlacedLane>} lanes top first
 * @property {number} pinnedHeight that of the rows which the user pinned, which come first
 * @property {number} height
 */

export const LANE_HEIGHT = 18;
const COUNTER_HEIGHT = 36;
const HEADER_HEIGHT = 26;
const PADDING = 3;
/** More groups than this begin closed, each showing only its busiest lane. */
const MOST_OPEN_GROUPS = 4;
const VARIETIES = {
  plain: "",
  rate: "",
  unnested: "start and end",
  duration_only: "laid end to end",
  untimed: "not timed",
  sampled: "timed sample",
};

/** @type {(a: Exact | null, b: Exact | null) => number} */
const compare = (a, b) => Number(BigInt(a ?? -1) - BigInt(b ?? -1));

/** @param {Track} track */
const isOnDevice = ({ kind }) => kind === "kernels" || kind === "copies" || kind === "graph_launches";

/**
 * @param {string} tid
 * @param {string | undefined} name
 */
const threadTitle = (tid, name = "Thread") => (name.includes(tid) ? name : `${name} ${tid}`);

/**
 * The values at the bottom and the top of a counter's track.
 * @param {Track} track
 */
export function counterScale({ bounds = [0, 1], unit }) {
  return [Math.min(0, bounds[0]), Math.max(unit === "%" ? 100 : 0, bounds[1])];
}

/** @param {Process} process */
export function processTitle({ rank, pid, process }) {
  return rank == null ? `Process ${pid ?? process}` : `Rank ${rank}${pid == null ? "" : ` · ${pid}`}`;
}

/**
 * @param {Track} track
 * @param {string | undefined} threadName
 * @param {boolean} showsDevice
 * @returns {Row}
 */
function trackRow(track, threadName, showsDevice) {
  const { kind, place, label, variety, device, bounds } = track;
  const key = String(track.lanes[0].number);
  const pool = `${poolKind(label)}${showsDevice ? ` on device ${device}` : ""}`;
  if (hasValues(kind))
    return {
      key,
      track,
      title: kind === "samples" ? (label ?? "") : pool,
      detail: bounds ? `at most ${sample(bounds[1], track)}` : "no values",
    };
  const what =
    kind === "ranges"
      ? (label ?? "ranges")
      : kind.replace("api_calls", "API calls").replace("graph_launches", "graphs");
  if (kind === "host_samples") {
    const detail = variety === "sampled" ? "Python, sampled" : "Python";
    return { key, track, title: threadTitle(String(place), threadName), detail };
  }
  const owner = isOnDevice(track)
    ? `${showsDevice ? `Device ${device} queue` : "Queue"} ${place}`
    : threadTitle(String(place), threadName);
  return { key, track, title: owner, detail: [what, VARIETIES[variety]].filter(Boolean).join(", ") };
}

/**
 * @param {Recording} recording
 * @returns {Group[]}
 */
export function groupsOf(recording) {
  const threads = new Map(recording.threads.map(({ process, tid, name }) => [`${process} ${tid}`, name]));
  const processes = new Map(recording.processes.map((row) => [row.process, row]));
  const bands = bandRows(recording);
  const { summary } = recording;
  // A device that goes by its rank is already told by the rank's heading.
  const showsDevice = (/** @type {Track} */ { device }) =>
    summary.devices.length > 1 && deviceLabel(summary, device) === String(device);
  /** @type {Map<string, Group>} */
  const groups = new Map();

  /** @type {(key: string, title: string, detail: (string | null | undefined | false)[]) => Group} */
  const group = (key, title, detail) => {
    const known = groups.get(key) ?? { key, title, detail: detail.filter(Boolean).join(" · "), rows: [] };
    groups.set(key, known);
    return known;
  };
  /** @param {Exact} id */
  const processGroup = (id) => {
    const row = processes.get(id);
    if (!row) return group(`p${id}`, id === 0 ? "Whole run" : `Process ${id}`, []);
    return group(`p${id}`, processTitle(row), [
      row.signal != null && `killed by signal ${row.signal}`,
      row.host,
      row.command,
    ]);
  };

  const rank = (/** @type {Exact} */ id) => processes.get(id)?.rank ?? null;
  const ids = new Set([...bands.keys(), ...recording.tracks.flatMap(({ process }) => process ?? [])]);
  for (const id of [...ids].sort((a, b) => compare(rank(a), rank(b)) || compare(a, b))) {
    processGroup(id).rows.push(
      ...(bands.get(id) ?? []).map((row) => ({ ...row, key: `${id}${row.title}`, detail: "" })),
    );
  }
  // Calls come next to the device's work and deep stacks last, which keeps the arrows of launches short.
  const threadOf = (/** @type {Track} */ { process, place }) => `${process} ${place}`;
  const callers = new Set(recording.tracks.filter(({ kind }) => kind === "api_calls").map(threadOf));
  const tier = (/** @type {Track} */ track) =>
    isOnDevice(track) || track.kind === "allocations" ? 0 : callers.has(threadOf(track)) ? 1 : 2;
  const depth = (/** @type {Track} */ track) => (track.kind === "ranges" ? track.lanes.length : 0);
  const tracks = recording.tracks.toSorted(
    (a, b) =>
      tier(a) - tier(b) ||
      compare(a.device, b.device) ||
      Number(hasValues(a.kind)) - Number(hasValues(b.kind)) ||
      compare(a.place, b.place) ||
      depth(a) - depth(b),
  );
  for (const track of tracks) {
    const device = track.process == null ? recording.devices.find((row) => row.device === track.device) : undefined;
    const own =
      track.process == null
        ? group(`d${track.device}`, `Device ${deviceLabel(summary, track.device)}`, [device?.name, device?.host])
        : processGroup(track.process);
    own.rows.push(trackRow(track, threads.get(threadOf(track)), showsDevice(track)));
  }
  const chief = groups.get(`p${summary.steady?.process}`) ?? [...groups.values()].at(0);
  for (const group of groups.values()) group.startsOpen = groups.size <= MOST_OPEN_GROUPS || group === chief;
  return [...groups.values()];
}

/**
 * @param {Group[]} groups
 * @param {Set<string>} toggled the groups that the user has opened or closed, and the rows folded to one lane
 * @param {Set<string>} pinned the rows that go first
 * @returns {Layout}
 */
export function layOut(groups, toggled, pinned) {
  /** @type {Layout} */
  const layout = { headers: [], rows: [], lanes: new Map(), pinnedHeight: 0, height: 0 };

  /** @type {(row: Row, group: Group) => void} */
  const place = (row, group) => {
    const { track, lines = [] } = row;
    const isCounter = track != null && hasValues(track.kind);
    const [top, height] = [layout.height, isCounter ? COUNTER_HEIGHT : LANE_HEIGHT];
    const count = toggled.has(row.key) ? 1 : (track?.lanes ?? lines).length;
    track?.lanes.slice(0, count).forEach(({ number, role }, depth) => {
      layout.lanes.set(number, { track, role, height, top: top + PADDING + (isCounter ? 0 : depth * height) });
    });
    layout.height += 2 * PADDING + height * (isCounter ? 1 : count);
    layout.rows.push({ row, group, top, height: layout.height - top });
  };

  for (const group of groups) group.rows.filter(({ key }) => pinned.has(key)).forEach((row) => place(row, group));
  layout.pinnedHeight = layout.height;
  for (const group of groups) {
    const rows = group.rows.filter(({ key }) => !pinned.has(key));
    const isOpen = (group.startsOpen === true) !== toggled.has(group.key);
    const top = layout.height;
    layout.headers.push({ group, isOpen, top, height: HEADER_HEIGHT });
    layout.height += HEADER_HEIGHT;
    if (!isOpen) {
      const weight = (/** @type {Track} */ track) => (track.kind === "kernels" ? track.count : -1 / track.count);
      const [track] = rows.flatMap((row) => row.track ?? []).sort((a, b) => weight(b) - weight(a));
      const box = { top: top + (HEADER_HEIGHT - LANE_HEIGHT) / 2, height: LANE_HEIGHT };
      if (track) layout.lanes.set(track.lanes[0].number, { ...box, track, role: track.lanes[0].role, isPreview: true });
    }
    // What is missing is never folded away.
    rows.filter((row) => isOpen || row.isAlarm).forEach((row) => place(row, group));
  }
  return layout;
}
