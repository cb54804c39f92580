// What changed since the baseline, largest change first.

import { askOnce } from "./ask.js";
import { limiterBadge } from "./counters.js";
import { fill, h } from "./dom.js";
import { estimateIf } from "./estimate.js";
import { MISSING, count, number, percent, signed, time } from "./format.js";
import { placeLabel } from "./memory.js";
import { builtIn } from "./report.js";
import { figure, table } from "./table.js";
import { badge, card, disclosure, empty, kernelLink, note, switcher, tiles, warnings } from "./widgets.js";

/** @type {[list: ChangeList, title: string, noun: string, explanation: string][]} */
const LISTS = [
  ["kernels", "Kernels", "Kernel", ""],
  [
    "operators",
    "Operators",
    "Operator",
    "Each kernel and copy counts once, for the innermost range around its launch that both recordings have.",
  ],
  ["copies", "Copies", "Kind", ""],
  ["ranges_on_device", "Ranges, on the device", "Range", "The work launched inside each range, at any depth."],
  ["ranges", "Ranges, on the host", "Range", ""],
];

/**
 * The time that a row adds or takes away, which for one that is new or gone is all of it.
 * @param {Change} row
 */
function effect({ presence, change_ns, a, b }) {
  if (presence === "new") return b?.total_ns ?? null;
  if (presence === "gone") return a?.total_ns == null ? null : -a.total_ns;
  return change_ns;
}

/**
 * What is new has grown by more than anything else, and what is gone has shrunk by all of itself.
 * @param {string} title
 * @returns {import("./table.js").Column<{presence?: Change["presence"], change_percent: number | null}>}
 */
function relativeChange(title) {
  return {
    title,
    key: (row) => (row.presence === "new" ? Infinity : row.presence === "gone" ? -100 : row.change_percent),
    cell: (row) => signed(row.change_percent, percent),
  };
}

/** @param {Pick<Change, "a" | "b">} row */
const isEstimated = ({ a, b }) => Boolean(a?.estimated || b?.estimated);

/** @param {Change["a"]} side */
const sideTime = (side) => estimateIf(Boolean(side?.estimated), time(side?.total_ns));

/** @param {Change} row */
function verdict({ presence, exceeds_spread, change_ns }) {
  if (presence === "new" || presence === "gone") return badge(presence, "warn");
  if (change_ns == null) return badge("not known");
  if (exceeds_spread == null) return badge("spread not known");
  if (!exceeds_spread) return badge("within the spread");
  return change_ns > 0 ? badge("slower", "bad") : badge("faster", "good");
}

/**
 * @param {string} id
 * @param {Change[]} rows
 * @param {string} noun
 */
export function changeTable(id, rows, noun) {
  const largest = rows.reduce((most, row) => Math.max(most, Math.abs(effect(row) ?? 0)), 1);
  const bar = (/** @type {Change} */ row) => {
    const ns = effect(row) ?? 0;
    const side = `${ns > 0 ? "more" : "less"} ${row.presence === "both" && !row.exceeds_spread ? "unsure" : ""}`;
    return h(
      "span",
      { class: "swing" },
      h("b", { class: side, style: { width: `${(50 * Math.abs(ns)) / largest}%` } }),
    );
  };
  const name = (/** @type {Change} */ row) =>
    noun === "Kernel" && row.b ? kernelLink(row) : h("span", { title: row.name }, row.label ?? row.name);
  return table(
    id,
    rows,
    [
      { title: noun, style: "name", key: (row) => row.label ?? row.name, cell: name },
      { title: "", style: "text", cell: bar },
      { title: "Change", key: effect, cell: (row) => estimateIf(isEstimated(row), signed(effect(row), time)) },
      { ...relativeChange("%"), cell: (row) => estimateIf(isEstimated(row), signed(row.change_percent, percent)) },
      {
        ...figure(
          "Spread",
          (row) => row.margin_ns,
          (ns) => (ns == null ? MISSING : `±${time(ns)}`),
        ),
        hint: "The change that chance can explain",
      },
      { title: "Verdict", style: "text", cell: verdict },
      { title: "Before (A)", key: (row) => row.a?.total_ns, cell: (row) => sideTime(row.a) },
      { title: "After (B)", key: (row) => row.b?.total_ns, cell: (row) => sideTime(row.b) },
      figure("Count in A", (row) => row.a?.count, count),
      figure("Count in B", (row) => row.b?.count, count),
    ],
    { page: 25 },
  );
}

/**
 * @template {{ unit: string, change_percent: number | null }} Row
 * @returns {import("./table.js").Column<Row>[]}
 */
function unitAndChange() {
  return [{ title: "Unit", style: "text", cell: (row) => row.unit }, relativeChange("Change")];
}

/**
 * @param {string} id
 * @param {Diff["metrics"][0]} own
 */
export function metricChanges(id, { a_limiter, b_limiter, metrics }) {
  return [
    h("p", {}, "Limiter: ", limiterBadge(a_limiter), " → ", limiterBadge(b_limiter)),
    table(
      id,
      metrics,
      [
        { title: "Metric", style: "name", key: (row) => row.id, cell: (row) => h("code", {}, row.id) },
        figure("Before (A)", (row) => row.a, number),
        figure("After (B)", (row) => row.b, number),
        ...unitAndChange(),
      ],
      { page: 12 },
    ),
  ];
}

/**
 * @param {MemoryChange[]} rows
 * @param {(kernel: string) => string} labelOf
 */
function memoryChanges(rows, labelOf) {
  const site = (/** @type {MemoryChange} */ row) => row.b ?? row.a;
  return table(
    "memory",
    rows,
    [
      { title: "Line", style: "text", cell: (row) => placeLabel(site(row)?.place ?? "") },
      { title: "Code", style: "name", cell: (row) => h("code", {}, site(row)?.code) },
      {
        title: "Kernel",
        style: "text",
        cell: (row) => h("span", { class: "cut", title: row.kernel }, labelOf(row.kernel)),
      },
      {
        title: "Access",
        style: "text",
        cell: (row) => [`${row.space} ${row.kind} `, row.presence !== "both" && badge(row.presence, "warn")],
      },
      figure("Wasted in A", (row) => row.a?.excess, number),
      figure("Wasted in B", (row) => row.b?.excess, number),
      ...unitAndChange(),
    ],
    { page: 12 },
  );
}

/**
 * @param {string} title
 * @param {Change} change
 * @returns {[string, Child, Child]}
 */
function total(title, change) {
  const { a, b, change_percent } = change;
  return [
    title,
    [
      estimateIf(isEstimated(change), signed(change_percent, percent)),
      change.presence !== "neither" && verdict(change),
    ],
    [sideTime(a), " → ", sideTime(b)],
  ];
}

/** @param {Visit} visit */
export async function showDiff({ root, recording }) {
  const diff = await askOnce("diff");
  if (!diff) {
    const line = `wavetap ${builtIn ? "report" : "view"} ${recording.argument} --baseline EARLIER${builtIn ? " -o report.html" : ""}`;
    return fill(
      root,
      empty(
        "Nothing to compare with",
        "Give an earlier recording, or another profiler's file, to see what changed since.",
        line,
      ),
    );
  }
  const lists = LISTS.filter(([list]) => diff[list].length > 0);
  const labels = new Map(diff.kernels.map(({ name, label }) => [name, label]));
  const labelOf = (/** @type {string} */ kernel) => labels.get(kernel) ?? kernel;
  const metrics = diff.metrics.map((own, at) => {
    const title = h("span", { title: own.kernel }, labelOf(own.kernel));
    return disclosure(`metrics${at}`, title, () => metricChanges(`metrics${at}`, own), at === 0);
  });
  const side = (/** @type {string | null} */ title, /** @type {Diff["a"]} */ { devices }) => [
    h("span", { class: "path", title }, title?.replace(/^.*\/(?=.)/, "")),
    devices.join(", "),
  ];
  /** @type {[string, string, string][]} */
  const step = [diff.step ?? []]
    .flat()
    .map(({ a_ns, b_ns, a_steps, b_steps, change_percent }) => [
      "A step",
      signed(change_percent, percent),
      `${time(a_ns)} → ${time(b_ns)}. Totals here are over ${count(Math.min(a_steps, b_steps))} steady steps of each`,
    ]);
  const [before, after] = [side(recording.baseline, diff.a), side(recording.title, diff.b)];
  fill(
    root,
    tiles([
      ["Before (A)", before[0], before[1]],
      ["After (B)", after[0], after[1]],
      ...step,
      total("In kernels", diff.kernel_time),
      total("In copies", diff.copy_time),
    ]),
    warnings(diff.caveats.map(({ text }) => text)),
    card(
      "Changes in time",
      lists.length === 0 && note("Neither recording has kernels, copies or ranges."),
      switcher(
        "list",
        lists.map(([list, title, noun, explanation]) => [
          list,
          title,
          () => [explanation && note(explanation), changeTable(list, diff[list], noun)],
        ]),
        diff.matching.basis,
      ),
    ),
    diff.memory.length > 0 &&
      card(["Changes in memory findings", h("small", {}, "for one launch")], memoryChanges(diff.memory, labelOf)),
    metrics.length > 0 && card("Changes in metrics", metrics),
    diff.most_rows != null &&
      note(`Each list has its ${count(diff.most_rows)} largest changes. \`wavetap diff\` gives them all.`),
  );
}
