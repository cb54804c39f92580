// The overview's tables.

import { eventsLink, spanLink } from "./address.js";
import { h } from "./dom.js";
import { estimateIf, figureOf, isLight, totalTime } from "./estimate.js";
import * as format from "./format.js";
import { figure, table } from "./table.js";
import { card, kernelFinder, kernelLink, meter } from "./widgets.js";

const { count, percent, time } = format;
const ROWS = { page: 8 };

/** @type {import("./table.js").Column<Times>[]} */
export const TIMES = [
  { title: "Total", key: (row) => row.total_ns, cell: totalTime },
  figure("Count", (row) => row.count, count),
  { title: "Mean", key: (row) => row.mean_ns, cell: (row) => figureOf(row, time(row.mean_ns)) },
];

/** @type {import("./table.js").Column<Timed>} */
export const SHARE = {
  title: "Share",
  key: (row) => row.share_percent,
  cell: (row) => meter(row.share_percent, estimateIf(row.timed != null, percent(row.share_percent))),
};

/**
 * @param {Kind} kind
 * @param {string} name
 */
const searchLink = (kind, name, text = name) => h("a", { href: eventsLink(kind, name), title: name }, text);

/** @param {Gap} gap */
const gapLink = ({ start_ns, length_ns }) => spanLink({ start: start_ns, end: BigInt(start_ns) + BigInt(length_ns) });

/**
 * @param {string} noun
 * @param {number} shown
 * @param {number} all
 */
const listTitle = (noun, shown, all) => [
  noun,
  shown < all && h("small", {}, `longest ${count(shown)} of ${count(all)}`),
];

/**
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 */
export function lists({ summary, name_counts, tracks }, kernels) {
  const { ranges, copies, calls, gaps, sampled } = summary;
  const find = kernelFinder(kernels);
  const trackOf = (/** @type {typeof sampled.counters[0]} */ row) =>
    tracks.find(({ label, device }) => label === row.name && device === row.device);
  // The summary puts a range's domain before its name.
  const domains = [
    ...new Set(tracks.flatMap(({ kind, label }) => (kind === "ranges" && label != null ? `${label}:` : []))),
  ];
  const bare = (/** @type {string} */ name) => name.slice(domains.find((domain) => name.startsWith(domain))?.length);
  return [
    kernels.length > 0 &&
      card(
        listTitle("Kernels", kernels.length, name_counts.kernels),
        table("kernels", kernels, [{ title: "Kernel", style: "name", cell: kernelLink }, SHARE, ...TIMES], ROWS),
      ),
    ranges.length > 0 &&
      card(
        listTitle("Ranges", ranges.length, name_counts.ranges),
        table(
          "ranges",
          ranges,
          [
            {
              title: "Range",
              style: "name",
              cell: (row) => [
                searchLink("ranges", bare(row.name)),
                row.unfinished > 0 && ` (${count(row.unfinished)} never ended)`,
              ],
            },
            figure(
              "On device",
              (row) => row.device_ns || null,
              (ns) => estimateIf(isLight(summary), time(ns)),
            ),
            figure("Kernels", (row) => row.kernels, count),
            figure("On host", (row) => (row.mean_ns == null ? null : row.total_ns), time),
            figure("Count", (row) => row.count, count),
          ],
          ROWS,
        ),
      ),
    calls.length > 0 &&
      card(
        listTitle("API calls", calls.length, name_counts.calls),
        table(
          "calls",
          calls,
          [{ title: "Call", style: "name", cell: (row) => searchLink("api_calls", row.name) }, SHARE, ...TIMES],
          ROWS,
        ),
      ),
    gaps.length > 0 &&
      card(
        "Longest waits of a device",
        table(
          "gaps",
          gaps,
          [
            {
              title: "Before",
              style: "name",
              cell: (gap) => h("a", { href: gapLink(gap), title: gap.next }, find(gap.next).label),
            },
            figure("Idle for", (gap) => gap.length_ns, time),
            { title: "At", cell: (gap) => format.moment(BigInt(gap.start_ns) - BigInt(summary.start_ns), 1e6) },
            { title: "Device", cell: (gap) => format.deviceLabel(summary, gap.device) },
          ],
          ROWS,
        ),
      ),
    copies.length > 0 &&
      card(
        "Copies",
        table("copies", copies, [
          {
            title: "Kind",
            style: "name",
            cell: (row) => searchLink("copies", row.kind, row.kind.replaceAll("_", " ")),
          },
          ...TIMES,
          figure("Size", (row) => row.bytes, format.bytes),
          {
            title: "Bandwidth",
            key: (row) => row.bytes_per_second,
            cell: (row) => figureOf(row, format.bandwidth(row.bytes_per_second)),
          },
        ]),
      ),
    sampled.counters.length > 0 &&
      card(
        "Device counters",
        table(
          "counters",
          sampled.counters,
          [
            {
              title: "Counter",
              style: "name",
              cell: (row) => h("span", { title: trackOf(row)?.description }, row.name),
            },
            { title: "Device", cell: (row) => format.deviceLabel(summary, row.device) },
            { title: "Mean", cell: (row) => format.sample(row.mean, trackOf(row)) },
            { title: "Most", cell: (row) => format.sample(row.max, trackOf(row)) },
          ],
          ROWS,
        ),
      ),
  ];
}
