// A job's ranks side by side: where each one's time went, and which holds the others up.

import { link } from "./address.js";
import { fill, h } from "./dom.js";
import { estimate, estimateIf, isLight } from "./estimate.js";
import { amount, count, percent, time } from "./format.js";
import { rankSteps } from "./rank-steps.js";
import { figure, table } from "./table.js";
import { badge, card, later, legend, stack, tiles } from "./widgets.js";

const COLOURS = { compute: "var(--accent)", exposed: "hsl(268 55% 68%)", idle: "var(--idle)" };
const MOST_LISTED = 8;

/** @param {number[]} ranks */
function listed(ranks) {
  const first = ranks.slice(0, MOST_LISTED).join(", ") + (ranks.length > MOST_LISTED ? ", …" : "");
  return first && `${ranks.length > 1 ? "ranks" : "rank"} ${first}`;
}

/**
 * @param {Summary} summary
 * @param {number | null | undefined} ns
 * @param {boolean | undefined} isApproximate
 * @param {number} [margin_ns]
 */
function timeOf(summary, ns, isApproximate, margin_ns) {
  if (!ns || !isApproximate) return time(ns);
  if (isLight(summary)) return estimateIf(true, time(ns), margin_ns);
  return estimate(time(ns), "The work was reported too far out of order to add up exactly");
}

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
function headline(summary) {
  const { ranks, missing_ranks, stragglers, collectives, hosts } = summary;
  const { total_ns, exposed_ns, is_approximate } = collectives ?? {};
  const exposed =
    exposed_ns != null && total_ns && `${percent((100 * exposed_ns) / total_ns)} not hidden behind compute`;
  return tiles([
    ["Ranks", count(ranks.length), `on ${amount(hosts, "host")}`],
    ["Missing", count(missing_ranks.length), listed(missing_ranks)],
    ["Stragglers", count(stragglers.length), listed(stragglers.map(({ rank }) => rank))],
    ["In collectives", timeOf(summary, total_ns, is_approximate), exposed || null],
  ]);
}

/**
 * @param {Summary} summary
 * @param {Map<number | null, Exact>} processes
 */
function rankTable(summary, processes) {
  const { ranks, stragglers } = summary;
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
      own &&
        badge(
          `straggler: ${isLight(summary) ? "≈ " : ""}+${time(own.excess_ns)} ${own.cause === "idle" ? "idle" : "in compute"}`,
          "warn",
        ),
    ];
  };
  /** @param {Rank} row */
  const bar = ({ active_ns, compute_ns, collective_ns, exposed_ns }) => {
    if (active_ns == null) return null;
    const compute = { ns: Number(compute_ns), title: "Compute", colour: COLOURS.compute };
    const collectives = { ns: Number(exposed_ns ?? collective_ns), title: "Collectives", colour: COLOURS.exposed };
    const rest = active_ns - compute.ns - collectives.ns;
    // A sample does not tell what ran beside what, and so not when nothing did.
    const idle = { ns: exposed_ns == null ? 0 : rest, title: "Idle", colour: COLOURS.idle };
    const room = {
      ns: longest - (active_ns - rest) - idle.ns,
      title: "Up to the longest rank's length",
      colour: "transparent",
    };
    return stack([compute, collectives, idle, room], exposed_ns == null);
  };
  /** @type {(title: string, key: (row: Rank) => number | null) => import("./table.js").Column<Rank>} */
  const times = (title, key) => ({ title, key, cell: (row) => timeOf(summary, key(row), row.is_approximate) });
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
      {
        ...times("Compute", (row) => row.compute_ns),
        cell: (row) => timeOf(summary, row.compute_ns, row.is_approximate, row.margin_ns),
      },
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
        [COLOURS.exposed, isLight(summary) ? "Collectives" : "Collectives that are not hidden behind compute"],
        ...(isLight(summary) ? [] : [/** @type {[string, string]} */ ([COLOURS.idle, "Idle"])]),
      ]),
    ),
    summary.steady && card("Step by step", later(rankSteps(recording, processes, signal))),
  );
}
