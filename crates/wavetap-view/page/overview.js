// Where the time went, and what to look at first.

import { link } from "./address.js";
import { askOnce } from "./ask.js";
import { colourOf } from "./colours.js";
import { fill, h } from "./dom.js";
import * as format from "./format.js";
import { gapLink, leads, totalOf } from "./leads.js";
import { builtIn } from "./report.js";
import { figure, table } from "./table.js";
import { card, empty, kernelFinder, kernelLink, later, meter, note, recordAgain, tiles, warnings } from "./widgets.js";

const { amount, count, percent, time } = format;
const ROWS = { page: 8 };

/** @type {import("./table.js").Column<Times>[]} */
const TIMES = [
  figure("Total", (row) => row.total_ns, time),
  figure("Count", (row) => row.count, count),
  figure("Mean", (row) => row.mean_ns, time),
];

/** @type {import("./table.js").Column<Timed>} */
export const SHARE = {
  title: "Share",
  key: (row) => row.share_percent,
  cell: (row) => meter(row.share_percent, percent(row.share_percent)),
};

/** @param {string} name */
const searchLink = (name, text = name) => h("a", { href: link({ tab: "timeline", search: name }), title: name }, text);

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
function headline({ summary, tables, name_counts }, kernels) {
  const rowsOf = (/** @type {string} */ wanted) => tables.find(({ name }) => name === wanted)?.rows ?? 0;
  const ending =
    summary.signal != null
      ? `killed by signal ${summary.signal}`
      : summary.exit_code != null && `exit code ${summary.exit_code}`;
  const busy = summary.devices.reduce((sum, use) => sum + Number(use.busy_ns), 0);
  const isKnown = summary.devices.length > 0 && summary.devices.every((use) => use.idle_ns != null);
  const share = isKnown && summary.wall_ns ? (100 * busy) / summary.devices.length / summary.wall_ns : null;
  const isTimed = kernels.some(({ total_ns }) => total_ns != null);
  return tiles([
    [summary.imported ? "First to last event" : "Wall time", time(summary.wall_ns), ending],
    ["Device busy", percent(share), amount(summary.devices.length, "device")],
    [
      "In kernels",
      time(isTimed ? totalOf(kernels) : null),
      `${amount(rowsOf("kernels"), "launch", "launches")} of ${amount(name_counts.kernels, "kernel")}`,
    ],
    [
      "In copies",
      time(summary.copies.length > 0 ? totalOf(summary.copies) : null),
      amount(rowsOf("copies"), "copy", "copies"),
    ],
    [
      "Processes",
      count(summary.processes),
      `${amount(rowsOf("api_calls"), "call")}, ${amount(rowsOf("ranges"), "range")}`,
    ],
  ]);
}

/**
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 */
async function firstLook(recording, kernels) {
  const [diagnoses, memory] = await Promise.all([askOnce("diagnoses"), askOnce("memory")]);
  const items = leads(recording, kernels, diagnoses.kernels, memory.findings).map(
    ({ headline, detail, next: [text, href] }) =>
      h(
        "li",
        {},
        h("div", {}, h("strong", {}, headline), h("p", {}, detail)),
        h("a", { href, class: "button" }, `${text} →`),
      ),
  );
  return items.length > 0
    ? h("ol", { class: "leads" }, items)
    : note("Nothing stands out: no timed device work was recorded.");
}

/**
 * @param {Summary} summary
 * @param {Kernel[]} kernels
 */
function whereTimeWent({ devices, wall_ns, imported }, kernels) {
  /** @param {[ns: number, title: string, colour: string, href?: string][]} parts */
  const bar = (parts) => {
    const part = (/** @type {typeof parts[0]} */ [ns, title, background, href]) =>
      ns > 0 &&
      h("a", { href, tabindex: -1, title: `${title}: ${time(ns)}`, style: { flexGrow: String(ns), background } });
    return h("div", { class: "stack" }, parts.map(part));
  };
  const key = (/** @type {string} */ background, /** @type {string} */ text) =>
    h("span", {}, h("i", { class: "swatch", style: { background } }), text);
  const outside = "Before its first work or after its last";
  const rows = devices.slice(0, 16).map(({ device, name, busy_ns, busy_is_lower_bound, idle_ns, active_ns }) => {
    const idle = active_ns == null ? 0 : active_ns - busy_ns;
    const times = `${busy_is_lower_bound ? "at least " : ""}${time(busy_ns)} busy, ${idle_ns == null ? "idle time not known" : `${time(idle_ns)} idle`}`;
    return [
      h("p", {}, h("span", {}, `Device ${device} · ${name ?? "unknown"}`), h("span", {}, times)),
      idle_ns != null &&
        bar([
          [busy_ns, "Busy", "var(--accent)"],
          [idle, "Idle between work", "var(--idle)"],
          [Number(wall_ns) - Number(active_ns), outside, "var(--band)"],
        ]),
    ];
  });
  const top = kernels.slice(0, 12);
  return card(
    "Where the time went",
    h(
      "div",
      { class: "stacks" },
      rows,
      devices.length > rows.length && note(`${amount(devices.length - rows.length, "more device")} not shown.`),
      h(
        "div",
        { class: "legend" },
        key("var(--accent)", "Busy"),
        key("var(--idle)", "Idle between work"),
        key("var(--band)", imported ? outside : `${outside}, such as start-up`),
      ),
      totalOf(kernels) > 0 && [
        h("p", {}, h("span", {}, "Time in kernels, by kernel"), h("span", {}, time(totalOf(kernels)))),
        bar([
          ...top.map(
            ({ name, label, total_ns }) =>
              /** @type {[number, string, string, string]} */ ([
                Number(total_ns),
                label,
                colourOf("kernels", label),
                link({ tab: "kernels", kernel: name }),
              ]),
          ),
          [totalOf(kernels.slice(top.length)), "All others", "var(--band)"],
        ]),
      ],
    ),
  );
}

/**
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 */
function lists({ summary, name_counts, tracks }, kernels) {
  const { ranges, copies, calls, gaps, sampled } = summary;
  const find = kernelFinder(kernels);
  const trackOf = (/** @type {typeof sampled.counters[0]} */ row) =>
    tracks.find(({ label, device }) => label === row.name && device === row.device);
  return [
    kernels.length > 0 &&
      card(
        listTitle("Kernels", kernels.length, name_counts.kernels),
        table(kernels, [{ title: "Kernel", style: "name", cell: kernelLink }, SHARE, ...TIMES], ROWS),
      ),
    ranges.length > 0 &&
      card(
        listTitle("Ranges", ranges.length, name_counts.ranges),
        table(
          ranges,
          [
            {
              title: "Range",
              style: "name",
              cell: (row) => [searchLink(row.name), row.unfinished > 0 && ` (${count(row.unfinished)} never ended)`],
            },
            figure("On device", (row) => row.device_ns || null, time),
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
        table(calls, [{ title: "Call", style: "name", cell: (row) => searchLink(row.name) }, SHARE, ...TIMES], ROWS),
      ),
    gaps.length > 0 &&
      card(
        "Longest waits of a device",
        table(
          gaps,
          [
            {
              title: "Before",
              style: "name",
              cell: (gap) => h("a", { href: gapLink(gap), title: gap.next }, find(gap.next).label),
            },
            figure("Idle for", (gap) => gap.length_ns, time),
            { title: "At", cell: (gap) => format.moment(BigInt(gap.start_ns) - BigInt(summary.start_ns), 1e6) },
            { title: "Device", cell: (gap) => String(gap.device) },
          ],
          ROWS,
        ),
      ),
    copies.length > 0 &&
      card(
        "Copies",
        table(copies, [
          { title: "Kind", style: "name", cell: (row) => searchLink(row.kind, row.kind.replaceAll("_", " ")) },
          ...TIMES,
          figure("Size", (row) => row.bytes, format.bytes),
          figure("Bandwidth", (row) => row.bytes_per_second, format.bandwidth),
        ]),
      ),
    sampled.counters.length > 0 &&
      card(
        "Device counters",
        table(
          sampled.counters,
          [
            {
              title: "Counter",
              style: "name",
              cell: (row) => h("span", { title: trackOf(row)?.description }, row.name),
            },
            { title: "Device", cell: (row) => String(row.device) },
            { title: "Mean", cell: (row) => format.sample(row.mean, trackOf(row)) },
            { title: "Most", cell: (row) => format.sample(row.max, trackOf(row)) },
          ],
          ROWS,
        ),
      ),
  ];
}

/** @param {Visit} visit */
export async function showOverview({ root, recording }) {
  const { summary } = recording;
  const kernels = await askOnce("kernels");
  const cut =
    builtIn?.most_rows != null &&
    `To stay small, this report cuts very long names, and lists after ${amount(builtIn.most_rows, "row")}. Its sums are of the rows that it has.`;
  fill(
    root,
    h("h1", { class: "mono", title: summary.command }, summary.command || recording.title),
    warnings([...recording.caveats, ...(cut ? [cut] : [])]),
    recording.extent == null && recording.unfinished.length === 0
      ? empty(
          "Nothing was recorded",
          "The program used no CUDA, HIP, OpenCL, NVTX or ROCTx that wavetap could see. `wavetap doctor` checks this machine.",
          recordAgain(recording, ""),
        )
      : [
          headline(recording, kernels),
          h(
            "div",
            { class: "columns" },
            card("Look at first", later(firstLook(recording, kernels))),
            summary.devices.length > 0 && whereTimeWent(summary, kernels),
            lists(recording, kernels),
          ),
        ],
    summary.imported && note("Imported. The files need not hold every event of the run."),
  );
}
