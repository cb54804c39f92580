// The timeline's rows of memory from the driver. An allocator's own count is an ordinary track.

import { poolKind, poolPlace, stretchesOf } from "./allocations.js";
import { askOnce, rowsIn } from "./ask.js";
import { bytes, time } from "./format.js";

/**
 * Such memory is known only by replaying every allocation, which takes a while. So its group comes last, where
 * it moves no other track.
 * @param {Recording} recording
 * @returns {Promise<import("./rows.js").Group | null>}
 */
export async function memoryGroup({ summary, tracks, tables }) {
  const counted = tracks.filter(({ kind }) => kind === "allocations");
  if (rowsIn({ tables }, "allocations") === counted.reduce((sum, { count }) => sum + count, 0)) return null;
  const hasTrack = (/** @type {Pool} */ { process, device, allocator }) =>
    counted.some((track) => track.process === process && track.device === device && track.label === allocator);
  const pools = (await askOnce("allocations"))?.pools.filter((pool) => !hasTrack(pool)) ?? [];
  const rows = pools.map((pool, at) => {
    const bands = stretchesOf(pool).map(({ start, end, bytes: most }) => ({
      start: BigInt(summary.start_ns) + BigInt(start),
      end: BigInt(summary.start_ns) + BigInt(end),
      text: `At most ${bytes(most)} in these ${time(end - start)}`,
      tone: /** @type {const} */ ("accent"),
      level: most / (pool.peak_bytes || 1),
    }));
    return { key: `pool${at}`, title: poolKind(pool.allocator), detail: poolPlace(summary, pool), lines: [bands] };
  });
  return rows.length > 0 ? { key: "memory", title: "GPU memory", detail: "", rows, startsOpen: true } : null;
}
