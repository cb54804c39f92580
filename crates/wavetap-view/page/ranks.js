// A job's ranks side by side: where each one's time went, and which holds the others up.

import { link } from "./address.js";
import { fill, h } from "./dom.js";
import { estimate } from "./estimate.js";
import { amount, count, percent, time } from "./format.js";
import { rankSteps } from "./rank-steps.js";
import { figure, table } from "./table.js";
import { badge, card, later, legend, stack, tiles } from "./widgets.js";

const COLOURS = { compute: "var(--accent)", exposed: "hsl(268 55% 68%)", idle: "var(--idle)" };
const MOST_LISTED = 8;

/** @param {number[]} ranks */
const listed = (ranks) => ranks.slice(0, MOST_LISTED).join(", ") + (ranks.length > MOST_LISTED ? ", …" : "");

/**
 * The process of each rank that launched the most kernels.
 * @param {Recording} recording
 */
function busiestProcesses({ processes, tracks }) {
  /** @type {Map<Exact | null, number>} */
  const launches = new Map();
  for (const { kind, process, count } of tracks) {
    if (kind === "kernels") launches.set(process, (launches.get(process) ?? 0) + count);
  }
  const launchesOf = (/** @type {Process} */ { process }) => launches.get(process) ?? 0;
  const launchers = processes.filter(launchesOf).sort((a, b) => launchesOf(a) - launchesOf(b));
  return new Map(launchers.map(({ rank, process }) => [rank, process]));
}

/** @param {Summary} summary */
function headline({ ranks, missing_ranks, stragglers, collectives, hosts }) {
  const share = collectives && percent((100 * collectives.exposed_ns) / collectives.total_ns);
  return tiles([
    ["Ranks", count(ranks.length), `on ${amount(hosts, "host")}`],
    ["Missing", count(missing_ranks.length), listed(missing_ranks)],
    ["Stragglers", count(stragglers.length), listed(stragglers.map(({ rank }) => rank))],
    ["In collectives", time(collectives?.total_ns), share && `${share} not hidden behind compute`],
  ]);
}

/**
 * @param {Summary} summary
 * @param {Map<number | null, Exact>} processes
 */
function rankTable({ ranks, stragglers }, processes) {
  const slow = new Map(stragglers.map((one) => [one.rank, one]));
  const longest = ranks.reduce((most, { active_ns }) => Math.max(most, active_ns ?? 0), 0);
  /** @param {Rank} row */
  const name = ({ rank, host }) => {
    const href = processes.has(rank) && link({ tab: "timeline", reveal: processes.get(rank) });
    return h(href ? "a" : "span", { href }, `${rank}${host ? ` on ${host}` : ""}`);
  };
  /** @param {Rank} row */
  const marks = ({ rank, state, was_paused }) => {
    const own = slow.get(rank);
    return [
      state !== "whole" && badge(state.replace("_", " "), "bad"),
      was_paused && badge("captured in part"),
      own && badge(`straggler: +${time(own.excess_ns)} ${own.cause === "idle" ? "idle" : "in compute"}`, "warn"),
    ];
  };
  /** @param {Rank} row */
  const bar = ({ active_ns, compute_ns, exposed_ns }) =>
    active_ns != null &&
    stack([
      { ns: Number(compute_ns), title: "Compute", colour: COLOURS.compute },
      { ns: Number(exposed_ns), title: "Collectives that are not hidden", colour: COLOURS.exposed },
      { ns: active_ns - Number(compute_ns) - Number(exposed_ns), title: "Idle", colour: COLOURS.idle },
      { ns: longest - active_ns, title: "Shorter than the longest rank", colour: "transparent" },
    ]);
  /** @type {(title: string, key: (row: Rank) => number | null) => import("./table.js").Column<Rank>} */
  const times = (title, key) => ({
    title,
    key,
    cell: (row) =>
      row.is_approximate && key(row) != null
        ? estimate(time(key(row)), "Its work was reported too far out of order to add up exactly")
        : time(key(row)),
  });
  // Those that need a look come first, since a job may have thousands.
  const urgency = (/** @type {Rank} */ { rank, state }) => slow.get(rank)?.excess_ns ?? Number(state !== "whole");
  return table(
    "ranks",
    ranks.toSorted((a, b) => urgency(b) - urgency(a)),
    [
      { title: "Rank", style: "text", key: (row) => row.rank, cell: name },
      { title: "State", style: "text", cell: marks },
      { title: "From its first kernel to its last", style: "name", cell: bar },
      times("First to last", (row) => row.active_ns),
      times("Compute", (row) => row.compute_ns),
      times("Collectives", (row) => row.collective_ns),
      times("Not hidden", (row) => row.exposed_ns),
      figure("Kernels", (row) => row.kernels, count),
    ],
    { page: 16 },
  );
}

/** @param {Visit} visit */
export function showRanks({ root, recording, signal }) {
  const { summary } = recording;
  const processes = busiestProcesses(recording);
  fill(
    root,
    headline(summary),
    card(
      ["Each rank", h("small", {}, "ranks that meet in collectives finish together, so the slow one waits least")],
      rankTable(summary, processes),
      legend([
        [COLOURS.compute, "Compute"],
        [COLOURS.exposed, "Collectives that are not hidden behind compute"],
        [COLOURS.idle, "Idle"],
      ]),
    ),
    summary.steady && card("Step by step", later(rankSteps(recording, processes, signal))),
  );
}
