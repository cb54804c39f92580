// The table of kernels.

import { remember } from "./address.js";
import { askOnce } from "./ask.js";
import { limiterBadge } from "./counters.js";
import { fill, h } from "./dom.js";
import { isSampled } from "./estimate.js";
import { MISSING, amount, count, time } from "./format.js";
import { sparkline } from "./histogram.js";
import { showKernel } from "./kernel.js";
import { SHARE, TIMES } from "./lists.js";
import { figure, table } from "./table.js";
import { empty, kernelLink, recordAgain } from "./widgets.js";

/** @type {import("./table.js").Column<Kernel>[]} A sample favours rare launches, so it does not give these. */
const SPREAD = [
  figure("Least", (row) => row.min_ns, time),
  figure("p50", (row) => row.p50_ns, time),
  figure("p99", (row) => row.p99_ns, time),
  figure("Most", (row) => row.max_ns, time),
];

/**
 * @param {Diagnosis[]} diagnoses
 * @returns {import("./table.js").Column<Kernel>[]}
 */
function limiterColumn(diagnoses) {
  if (diagnoses.length === 0) return [];
  const limiters = new Map(diagnoses.toReversed().map(({ kernel, limiter }) => [kernel, limiter]));
  const key = (/** @type {Kernel} */ row) => limiters.get(row.name);
  return [
    { title: "Limiter", style: "text", key, cell: (row) => (key(row) ? limiterBadge(String(key(row))) : MISSING) },
  ];
}

/** @param {Visit} visit */
export async function showKernels(visit) {
  const { root, recording, params } = visit;
  const kernels = await askOnce("kernels");
  const chosen = params.get("kernel");
  if (chosen != null) return showKernel(visit, kernels, chosen);
  if (kernels.length === 0) {
    return fill(
      root,
      empty("No kernels", "Record a program that launches CUDA, HIP or OpenCL kernels.", recordAgain(recording, "")),
    );
  }
  // The Counters tab says why, if they cannot be read.
  const diagnoses = await askOnce("diagnoses").then(
    (all) => all.kernels,
    () => [],
  );
  /** @type {import("./table.js").Column<Kernel>[]} */
  const columns = [
    { title: "Kernel", style: "name", key: (row) => row.label, cell: kernelLink },
    ...limiterColumn(diagnoses),
    SHARE,
    ...TIMES,
    ...(kernels.some(isSampled) ? [figure("Timed", (/** @type {Kernel} */ row) => row.timed, count)] : []),
    ...(kernels.some(({ max_ns }) => max_ns != null) ? SPREAD : []),
    { title: "Durations", style: "text", hint: "Of the timed launches, on a logarithmic scale", cell: sparkline },
  ];

  const [list, tally] = [h("section", { class: "card" }), h("span", { class: "note", role: "status" })];
  const show = () => {
    const wanted = filter.value.toLowerCase();
    const rows = kernels.filter(({ name, label }) => [name, label].some((text) => text.toLowerCase().includes(wanted)));
    const all = recording.name_counts.kernels;
    fill(tally, rows.length < all && `${count(rows.length)} of `, amount(all, "kernel"));
    fill(list, table("kernels", rows, columns, { sort: "-Total" }));
  };
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name ( / )",
    "aria-label": "Filter by name",
    value: params.get("search"),
    oninput: () => {
      remember({ search: filter.value });
      show();
    },
  });
  show();
  fill(root, h("div", { class: "toolbar" }, filter, tally), list);
}
