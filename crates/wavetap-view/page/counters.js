// What limits each kernel, from its hardware counters.

import { ask, askOnce } from "./ask.js";
import { fill, h } from "./dom.js";
import { MISSING, amount, count, number, percent, sentence, time } from "./format.js";
import { memoryChartCard } from "./memory-chart.js";
import { rooflines } from "./roofline.js";
import { figure, table } from "./table.js";
import {
  badge,
  card,
  empty,
  kernelFinder,
  kernelLink,
  later,
  meter,
  note,
  recordAgain,
  switcher,
  warnings,
} from "./widgets.js";

export const COUNTER_FLAGS = "--counters speed-of-light";

/** @param {string} limiter */
export const limiterBadge = (limiter) => badge(limiter, `limiter-${limiter.replace(/\W/g, "-")}`);

/** @param {Diagnosis} diagnosis */
export function diagnosisView({ evidence, advice, lacking, counted, launches, device_caveats }) {
  const list = (/** @type {string} */ title, /** @type {string[]} */ lines) =>
    lines.length > 0 && [
      h("h3", {}, title),
      h(
        "ul",
        {},
        lines.map((line) => h("li", {}, sentence(line))),
      ),
    ];
  return [
    warnings(device_caveats),
    list("Why", evidence),
    list("What to try", advice),
    lacking && note(sentence(lacking)),
    counted < launches && note(`From ${count(counted)} of its ${amount(launches, "launch", "launches")}.`),
  ];
}

/** @param {Metric[]} metrics */
export function metricsView(metrics) {
  const ofPeak = (/** @type {Metric} */ { value, peak, unit }) =>
    value == null ? null : peak ? (100 * value) / peak : unit === "%" ? value : null;
  const shown = (/** @type {Metric[]} */ rows) =>
    table(
      "metrics",
      rows,
      [
        { title: "Metric", style: "text", key: (row) => row.id, cell: (row) => h("code", {}, row.id) },
        figure("Value", (row) => row.value, number),
        { title: "Unit", style: "text", cell: (row) => row.unit },
        {
          title: "Of peak",
          key: ofPeak,
          cell: (row) => ofPeak(row) != null && meter(ofPeak(row), percent(ofPeak(row))),
        },
        {
          title: "Meaning",
          style: "wrap",
          cell: (row) => [row.description, row.note && h("em", {}, ` (${row.note})`)],
        },
      ],
      { page: 1000 },
    );
  const main = metrics.filter(({ is_main, value }) => is_main && value != null);
  if (main.length < 4) return shown(metrics.toSorted((a, b) => Number(a.value == null) - Number(b.value == null)));
  return switcher("metrics", [
    ["main", `Main (${main.length})`, () => shown(main)],
    ["all", `All (${metrics.length})`, () => shown(metrics)],
  ]);
}

/**
 * @param {Diagnosis[]} diagnoses
 * @param {Kernel[]} kernels
 */
function byLimiter(diagnoses, kernels) {
  const find = kernelFinder(kernels);
  const rows = [...new Set(diagnoses.map(({ limiter }) => limiter))].map((limiter) => {
    const own = [...new Set(diagnoses.filter((one) => one.limiter === limiter).map(({ kernel }) => kernel))].map(find);
    const isTimed = own.some((kernel) => kernel.share_percent != null);
    return {
      limiter,
      kernels: own.length,
      share: isTimed ? own.reduce((sum, kernel) => sum + (kernel.share_percent ?? 0), 0) : null,
    };
  });
  return table(
    "limiters",
    rows,
    [
      { title: "Limiter", style: "name", cell: (row) => limiterBadge(row.limiter) },
      figure("Kernels", (row) => row.kernels, count),
      { title: "Share of time", key: (row) => row.share, cell: (row) => meter(row.share, percent(row.share)) },
    ],
    { sort: "-Share of time" },
  );
}

/**
 * @param {Diagnosis[]} diagnoses
 * @param {Kernel[]} kernels
 * @param {Roofline} [roofline] the one that is shown
 */
function diagnosisTable(diagnoses, kernels, roofline) {
  const find = kernelFinder(kernels);
  const points = new Map(roofline?.points.map((point) => [point.kernel, point.percent]));
  return table("diagnoses", diagnoses, [
    {
      title: "Kernel",
      style: "name",
      key: (row) => find(row.kernel).label,
      cell: (row) => kernelLink(find(row.kernel)),
    },
    figure("Total", (row) => find(row.kernel).total_ns, time),
    { title: "Limiter", style: "text", key: (row) => row.limiter, cell: (row) => limiterBadge(row.limiter) },
    figure("Of roof", (row) => points.get(row.kernel), percent),
    {
      title: "Why",
      style: "wrap",
      cell: (row) => (row.evidence.length > 0 ? sentence(row.evidence.slice(0, 3).join("; ")) : MISSING),
    },
    { title: "Try first", style: "wrap", cell: (row) => (row.advice.length > 0 ? sentence(row.advice[0]) : MISSING) },
  ]);
}

/** @param {Visit} visit */
export async function showCounters({ root, recording, signal }) {
  const [kernels, diagnoses] = await Promise.all([askOnce("kernels"), askOnce("diagnoses")]);
  if (diagnoses.kernels.length === 0) {
    const why = "Counters say what limits each kernel, and place it on the roofline. This run collected none.";
    return fill(root, empty("No hardware counters", why, recordAgain(recording, COUNTER_FLAGS)));
  }
  const find = kernelFinder(kernels);
  const sections = [...new Set(diagnoses.kernels.map(({ device }) => device))].map((device) => {
    const own = diagnoses.kernels.filter((one) => one.device === device);
    const levels = diagnoses.rooflines.filter((one) => one.device === device);
    const list = card("Diagnoses", diagnosisTable(own, kernels));
    const onLevel = (/** @type {Roofline} */ roofline) =>
      fill(
        list,
        h("h2", {}, "Diagnoses", h("small", {}, `against the ${roofline.level} roofline`)),
        diagnosisTable(own, kernels, roofline),
      );
    const [first] = own;
    const longest = card(
      ["Longest: ", kernelLink(find(first.kernel)), limiterBadge(first.limiter)],
      diagnosisView(first),
    );
    const chart = ask("metrics", { kernel: first.kernel }, signal).then((devices) =>
      memoryChartCard(devices.find((one) => one.device === device)?.memory_chart, kernelLink(find(first.kernel))),
    );
    return [
      h("h1", {}, device),
      h(
        "div",
        { class: "columns" },
        card("Roofline", rooflines(recording, levels, kernels, { onLevel })),
        h("div", { class: "pile" }, card("Kernel time by limiter", byLimiter(own, kernels)), longest),
      ),
      list,
      later(chart),
    ];
  });
  fill(root, sections);
}
