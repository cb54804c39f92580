// Where the time went, and what to look at first.

import { link } from "./address.js";
import { askOnce, rowsIn } from "./ask.js";
import { colourOf } from "./colours.js";
import { fill, h } from "./dom.js";
import { estimateIf, isLight, isSampled } from "./estimate.js";
import { amount, count, percent, time } from "./format.js";
import { leads } from "./leads.js";
import { lists } from "./lists.js";
import { builtIn } from "./report.js";
import { kernelsInStep, steadyCard, stepsCard } from "./steady.js";
import { card, empty, later, legend, note, recordAgain, stack, tiles, warnings } from "./widgets.js";

const MOST_DEVICES = 16;
const LEADING_KERNELS = 12;

/** @param {Times[]} rows */
const totalOf = (rows) => rows.reduce((sum, row) => sum + Number(row.total_ns), 0);

/**
 * The time of all the rows, which is not known if none was timed.
 * @param {Times[]} rows
 */
function timeOfAll(rows) {
  if (rows.every(({ total_ns }) => total_ns == null)) return time(null);
  // Each row's sample is drawn apart from the others', so their errors partly cancel.
  const margin = rows.reduce((sum, { margin_ns }) => Math.hypot(sum, margin_ns ?? 0), 0);
  return estimateIf(rows.some(isSampled), time(totalOf(rows)), margin);
}

/**
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 */
function headline({ summary, tables, name_counts }, kernels) {
  const rowsOf = (/** @type {string} */ wanted) => rowsIn({ tables }, wanted);
  const ending =
    summary.signal != null
      ? `killed by signal ${summary.signal}`
      : summary.exit_code != null && `exit code ${summary.exit_code}`;
  const busy = summary.devices.reduce((sum, use) => sum + Number(use.busy_ns), 0);
  const isKnown =
    summary.devices.length > 0 && summary.devices.every((use) => use.idle_ns != null || use.margin_ns != null);
  const seen = summary.devices.reduce((sum, use) => sum + Number(use.captured_ns ?? summary.wall_ns), 0);
  const share = isKnown && seen > 0 ? Math.min(isLight(summary) ? Infinity : 100, (100 * busy) / seen) : null;
  return tiles([
    [summary.imported ? "First to last event" : "Wall time", time(summary.wall_ns), ending],
    [
      isLight(summary) ? "Sum of work" : "Device busy",
      estimateIf(isLight(summary), percent(share)),
      amount(summary.devices.length, "device"),
    ],
    [
      "In kernels",
      timeOfAll(kernels),
      `${amount(rowsOf("kernels"), "launch", "launches")} of ${amount(name_counts.kernels, "kernel")}`,
    ],
    ["In copies", timeOfAll(summary.copies), amount(rowsOf("copies"), "copy", "copies")],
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
  const items = leads(recording, kernels, diagnoses.kernels, memory.findings);
  const withheld = recording.summary.advice_withheld;
  return items.length > 0
    ? h("div", {}, h("ol", { class: "leads" }, items), withheld && note(withheld))
    : note(withheld ?? "Nothing stands out: no timed device work was recorded.");
}

/**
 * @param {Summary} summary
 * @param {Kernel[]} kernels
 */
function whereTimeWent({ devices, wall_ns, imported }, kernels) {
  const outside = "Before its first work or after its last";
  const shown = devices.slice(0, MOST_DEVICES);
  const rows = shown.map(
    ({ label, name, busy_ns, busy_is_lower_bound, margin_ns, idle_ns, active_ns, captured_ns }) => {
      const times = [
        busy_ns > 0 && [
          busy_is_lower_bound && "at least ",
          estimateIf(margin_ns != null, time(busy_ns), margin_ns),
          margin_ns == null ? " busy, " : " of work, ",
        ],
        idle_ns == null ? "idle time not known" : `${time(idle_ns)} idle`,
      ];
      return [
        h("p", {}, h("span", {}, `Device ${label} · ${name ?? "unknown"}`), h("span", {}, times)),
        idle_ns != null &&
          stack([
            { ns: busy_ns, title: "Busy", colour: "var(--accent)" },
            { ns: (active_ns ?? busy_ns) - busy_ns, title: "Idle between work", colour: "var(--idle)" },
            { ns: Number(captured_ns ?? wall_ns) - Number(active_ns), title: outside, colour: "var(--band)" },
          ]),
      ];
    },
  );
  const byKernel = kernels.slice(0, LEADING_KERNELS).map(({ name, label, total_ns }) => ({
    ns: Number(total_ns),
    title: label,
    colour: colourOf("kernels", label),
    href: link({ tab: "kernels", kernel: name }),
    hasLabel: true,
  }));
  const others = { title: "All others", colour: "hsl(215 12% 68%)", href: link({ tab: "kernels" }), hasLabel: true };
  return card(
    "Where the time went",
    h(
      "div",
      { class: "stacks" },
      rows,
      devices.length > rows.length && note(`${amount(devices.length - rows.length, "more device")} not shown.`),
      shown.some(({ idle_ns }) => idle_ns != null) &&
        legend([
          ["var(--accent)", "Busy"],
          ["var(--idle)", "Idle between work"],
          ["var(--band)", imported ? outside : `${outside}, such as start-up`],
        ]),
      totalOf(kernels) > 0 && [
        h("p", {}, h("span", {}, "Time in kernels, by kernel"), h("span", {}, timeOfAll(kernels))),
        stack([...byKernel, { ...others, ns: totalOf(kernels.slice(LEADING_KERNELS)) }], kernels.some(isSampled)),
      ],
    ),
  );
}

/**
 * The steady step comes first, since a whole run's totals are mostly start-up.
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 */
function sections(recording, kernels) {
  const { summary } = recording;
  const columns = (/** @type {Child[]} */ ...cards) => h("div", { class: "columns" }, cards);
  const first = card("Look at first", later(firstLook(recording, kernels)));
  const rest = [summary.devices.length > 0 && whereTimeWent(summary, kernels), lists(recording, kernels)];
  if (!summary.steady) return [headline(recording, kernels), columns(first, rest)];
  const isNarrowed = summary.caveats.some(({ kind }) => kind === "selected");
  return [
    columns(
      steadyCard(recording, summary.steady),
      first,
      kernelsInStep(summary.steady, kernels),
      stepsCard(summary.steady),
    ),
    h("h1", {}, isNarrowed ? "All of the chosen part" : "The whole run"),
    headline(recording, kernels),
    columns(rest),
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
    warnings(cut ? [cut] : []),
    recording.extent == null && recording.unfinished.length === 0
      ? empty(
          "Nothing was recorded",
          "The program used no CUDA, HIP, OpenCL, NVTX or ROCTx that wavetap could see. `wavetap doctor` checks this machine.",
          recordAgain(recording, ""),
        )
      : sections(recording, kernels),
  );
}
