// GPU memory over time, and who held it at the peak.

import { link } from "./address.js";
import { h, svg } from "./dom.js";
import { amount, bytes, count, deviceLabel, percent, time } from "./format.js";
import { figure, table } from "./table.js";
import { card, disclosure, facts, meter, note, warnings } from "./widgets.js";

const [WIDTH, HEIGHT] = [560, 150];

/** @param {string | null | undefined} allocator */
export const poolKind = (allocator) =>
  allocator === "pytorch" ? "PyTorch's tensors" : allocator ? `Blocks of ${allocator}` : "Memory from the driver";

/**
 * @param {Summary} summary
 * @param {Pool} pool
 */
export function poolPlace(summary, { device, rank }) {
  const where = device == null ? "the host or an unknown device" : `device ${deviceLabel(summary, device)}`;
  return rank == null || where.includes("rank") ? where : `${where}, rank ${rank}`;
}

/**
 * Each has the most that was in use from its start to its end, which are times since the run's start.
 * @param {Pool} pool
 */
export function stretchesOf({ timeline }) {
  const length = timeline.length > 1 ? timeline[1].time_ns - timeline[0].time_ns : 1;
  return timeline.map(({ time_ns, bytes }) => ({ start: time_ns, end: time_ns + length, bytes }));
}

/**
 * @param {Summary} summary
 * @param {Pool} pool
 */
function chart({ start_ns }, pool) {
  const stretches = stretchesOf(pool);
  const pitch = WIDTH / stretches.length;
  const bars = stretches.map(({ start, end, bytes: most }, at) => {
    const height = (HEIGHT * Math.max(0, most)) / (pool.peak_bytes || 1);
    const href = link({
      tab: "timeline",
      start: BigInt(start_ns) + BigInt(start),
      span: end - start,
      reveal: pool.process,
    });
    return svg(
      "a",
      { href, tabindex: -1 },
      svg("title", {}, `At most ${bytes(most)}, from ${time(start)} into the run`),
      svg("rect", { x: at * pitch, y: HEIGHT - height, width: pitch, height, class: "in-use" }),
    );
  });
  const axes = [
    svg("line", { x1: 0, x2: WIDTH, y1: 0, y2: 0, class: "mark" }),
    svg("text", { x: -6, y: 4, "text-anchor": "end" }, bytes(pool.peak_bytes)),
    svg("text", { x: -6, y: HEIGHT, "text-anchor": "end" }, "0"),
    svg("text", { x: 0, y: HEIGHT + 14 }, time(stretches[0]?.start)),
    svg("text", { x: WIDTH, y: HEIGHT + 14, "text-anchor": "end" }, time(stretches.at(-1)?.end)),
  ];
  const frame = { viewBox: `-56 -8 ${WIDTH + 58} ${HEIGHT + 26}`, class: "chart", role: "img" };
  return svg("svg", { ...frame, "aria-label": "Memory in use over time" }, bars, axes);
}

/** @param {Holder & {is_from_before?: boolean}} holder */
function holderName({ line, call, range, operator, is_from_before }) {
  if (is_from_before) return "(allocated before the recording began)";
  return [line, call, range, operator].filter(Boolean).join(" › ") || "(no Python stack or range)";
}

/**
 * @param {string} name
 * @param {string} title
 * @param {Held[]} holders
 * @param {number} whole
 */
function holderTable(name, title, holders, whole) {
  const share = (/** @type {Held} */ row) => (100 * row.bytes) / whole;
  return table(
    name,
    holders,
    [
      { title, style: "wrap", cell: holderName },
      { title: "Share", cell: (row) => meter(share(row), percent(share(row))) },
      figure("Size", (row) => row.bytes, bytes),
      figure("Blocks", (row) => row.blocks, count),
    ],
    { page: 8 },
  );
}

/**
 * @param {Summary} summary
 * @param {Pool} pool
 * @param {number} at
 */
function poolView(summary, pool, at) {
  const { growth, peak_bytes } = pool;
  const hasGrown = growth != null && growth.last_bytes > growth.first_bytes;
  const failure = pool.out_of_memory.at(-1);
  const figures = facts([
    ["Peak", `${bytes(peak_bytes)} (${count(peak_bytes)} bytes), ${time(pool.peak_time_ns)} into the run`],
    ["Reserved at most", pool.peak_reserved_bytes != null && bytes(pool.peak_reserved_bytes)],
    ["Allocations", count(pool.allocations)],
    [
      "Growth after warm-up",
      growth && `${hasGrown ? `${bytes(growth.bytes_per_step)} a step` : "none"}, over ${amount(growth.steps, "step")}`,
    ],
  ]);
  const lists = [
    holderTable(`peak${at}`, "Held at the peak by", pool.holders, peak_bytes),
    hasGrown &&
      holderTable(
        `growth${at}`,
        "Gained by",
        growth.holders,
        growth.holders.reduce((sum, held) => sum + held.bytes, 0),
      ),
    failure && holderTable(`failure${at}`, "Held when it ran out by", failure.holders, failure.allocated_bytes),
  ];
  const failed =
    failure &&
    `Out of memory ${amount(pool.out_of_memory_count, "time")}. The last was ${time(failure.time_ns)} into the run, when ` +
      `${holderName(failure.requested_by)} asked for ${failure.requested_bytes == null ? "memory" : bytes(failure.requested_bytes)} with ${bytes(failure.allocated_bytes)} in use.`;
  return [
    warnings(failed ? [failed] : []),
    h(
      "div",
      { class: "columns" },
      h("div", { class: "pile" }, figures, chart(summary, pool)),
      h("div", { class: "pile" }, lists),
    ),
  ];
}

/**
 * @param {Summary} summary
 * @param {Allocations} allocations
 */
export function allocationsView(summary, { pools, pool_count, caveats }) {
  const sections = pools.map((pool, at) => {
    const title = `${poolKind(pool.allocator)} on ${poolPlace(summary, pool)}: ${bytes(pool.peak_bytes)} at the peak`;
    return disclosure(`pool${at}`, title, () => poolView(summary, pool, at), at === 0 || pool.out_of_memory_count > 0);
  });
  return card(
    "GPU memory in use",
    warnings(caveats),
    sections,
    pools.length < pool_count &&
      note(
        `These are ${count(pools.length)} of ${count(pool_count)}. \`wavetap allocations --rank N\` shows any rank's.`,
      ),
  );
}
