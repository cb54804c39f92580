// The overview's first cards: the steady step, where its time goes, and how the steps compare.

import { link } from "./address.js";
import { h, svg } from "./dom.js";
import { estimateIf, figureOf } from "./estimate.js";
import { amount, count, number, percent, time } from "./format.js";
import { exampleLink } from "./leads.js";
import { ROLES, lengthOf, stepLink, stepParts, stepsOf, typicalStepLink } from "./steps.js";
import { figure, table } from "./table.js";
import { card, kernelFinder, kernelLink, later, legend, meter, note } from "./widgets.js";

/** @type {Record<string, string[]>} The advice that shows a cause of idle time, where their ids differ. */
const ADVICE_OF_CAUSES = { copy: ["pageable_copy", "exposed_copy", "migration"], collective: ["exposed_collective"] };
const FOUND_BY = { graph: "by the repeats of its graph launches", period: "by the repeats of its launches" };
const [WIDTH, HEIGHT] = [560, 170];
/** A warm-up step may take a thousand times as long as the rest, so bars stop at this many times the longest steady one. */
const TALLEST = 1.5;

/**
 * @param {Steady} steady
 * @param {Steps} listed
 */
function stepChart({ process, max_ns }, { steps, is_cut }) {
  if (steps.length === 0) return null;
  const ceiling = Math.min(Math.max(...steps.map(lengthOf)), TALLEST * max_ns);
  const pitch = WIDTH / Math.max(steps.length, 8);
  const bars = steps.map((step, at) => {
    const height = Math.max(1, HEIGHT * Math.min(1, lengthOf(step) / ceiling));
    const box = { x: at * pitch, y: HEIGHT - height, width: pitch * (pitch > 3 ? 0.86 : 1), height };
    return svg(
      "a",
      { href: stepLink(process, step), tabindex: -1 },
      svg("title", {}, `Step ${step.number} (${ROLES[step.role]}): ${time(lengthOf(step))}`),
      svg("rect", { ...box, class: step.role === "steady" ? "steady" : "unsteady" }),
      lengthOf(step) > ceiling && svg("text", { x: box.x + box.width / 2, y: -2, "text-anchor": "middle" }, "▲"),
    );
  });
  const axes = [
    svg("line", { x1: 0, x2: WIDTH, y1: 0, y2: 0, class: "rule" }),
    svg("text", { x: -6, y: 4, "text-anchor": "end" }, time(ceiling)),
    svg("text", { x: -6, y: HEIGHT, "text-anchor": "end" }, "0"),
    svg("text", { x: 0, y: HEIGHT + 14 }, `Step ${count(steps[0].number)}`),
    steps.length > 1 &&
      svg(
        "text",
        { x: steps.length * pitch, y: HEIGHT + 14, "text-anchor": "end" },
        count(steps[steps.length - 1].number),
      ),
  ];
  const frame = { viewBox: `-52 -14 ${WIDTH + 54} ${HEIGHT + 32}`, class: "chart steps", role: "img" };
  return [
    svg("svg", { ...frame, "aria-label": "Each step's time" }, axes, bars),
    legend([
      ["var(--good)", "Steady"],
      ["var(--unknown)", "Left out of the means, such as warm-up"],
    ]),
    is_cut && note("These are the steps around the typical one. `wavetap steps` lists them all."),
  ];
}

/**
 * @param {Recording} recording
 * @param {Steady} steady
 */
export function steadyCard(recording, steady) {
  const { summary } = recording;
  const typical = typicalStepLink(recording);
  /** @param {string | null} cause */
  const evidence = (cause) => {
    if (cause == null) return link({ tab: "kernels" });
    const ids = ADVICE_OF_CAUSES[cause] ?? [cause];
    const advice = summary.advice.find(({ id }) => ids.includes(id));
    return exampleLink(summary, advice) ?? typical;
  };
  const before = [
    steady.start_up_ns != null && `${time(steady.start_up_ns)} of start-up`,
    steady.warm_up_steps > 0 && `${amount(steady.warm_up_steps, "warm-up step")} in ${time(steady.warm_up_ns)}`,
  ].filter(Boolean);
  const basis = [
    `The mean of ${amount(steady.steps, "step")}`,
    steady.is_sample && " from a stretch of the run",
    steady.rank != null && summary.ranks.length > 1 && ` on rank ${steady.rank}`,
    `, which took from ${time(steady.min_ns)} to ${time(steady.max_ns)}. They were found `,
    steady.found_by === "marker" ? `by the marker “${steady.marker}”` : FOUND_BY[steady.found_by],
    before.length > 0 && `. Before them came ${before.join(", and ")}`,
    ".",
  ];
  return card(
    [
      h("span", { class: "grow figure" }, "A steady step takes ", h("b", {}, time(steady.step_ns))),
      typical && h("a", { class: "button", href: typical }, "Typical step →"),
    ],
    steady.gpu_ns > 0 && stepParts(steady, evidence),
    note(basis),
  );
}

/** @param {Steady} steady */
export function stepsCard(steady) {
  const chart = stepsOf(steady.process).then((steps) => stepChart(steady, steps));
  return card(["Each step's time", h("small", {}, "click one to see it on the timeline")], later(chart));
}

/**
 * The interval of a kernel's total, as a part of it, holds for its time in a step too.
 * @param {Partial<Times>} kernel
 */
const relativeMargin = ({ margin_ns, total_ns }) =>
  margin_ns != null && total_ns ? `± ${percent((100 * margin_ns) / total_ns)}` : undefined;

/**
 * @param {Steady} steady
 * @param {Kernel[]} kernels
 */
export function kernelsInStep({ by_kernel, gpu_ns, kernels: launches, is_estimate }, kernels) {
  const find = kernelFinder(kernels);
  const rows = by_kernel.map((row) => {
    const kernel = find(row.name);
    const ns = row.ns > 0 || kernel.mean_ns != null ? row.ns : null;
    return { ...row, kernel, ns, share: ns == null ? null : (100 * ns) / gpu_ns };
  });
  return (
    rows.length > 0 &&
    card(
      ["Kernels in a step", h("small", {}, `${number(launches)} launches`)],
      table(
        "step",
        rows,
        [
          { title: "Kernel", style: "name", cell: (row) => kernelLink(row.kernel) },
          {
            title: "Share",
            key: (row) => row.share,
            cell: (row) => meter(row.share, estimateIf(is_estimate, percent(row.share))),
          },
          {
            title: "Time",
            key: (row) => row.ns,
            cell: (row) => figureOf(row.kernel, time(row.ns), relativeMargin(row.kernel)),
          },
          figure("Launches", (row) => row.launches, number),
        ],
        { page: 8 },
      ),
    )
  );
}
