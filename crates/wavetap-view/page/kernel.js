// All that is known about one kernel.

import { backTo, eventsLink, link, spanLink } from "./address.js";
import { ask, askOnce } from "./ask.js";
import { colourOf } from "./colours.js";
import { COUNTER_FLAGS, diagnosisView, limiterBadge, metricsView } from "./counters.js";
import { eventFacts } from "./details.js";
import { changeTable, metricChanges } from "./diff.js";
import { fill, h } from "./dom.js";
import { estimateIf, figureOf, isSampled, totalTime } from "./estimate.js";
import { bandwidth, count, deviceLabel, percent, time } from "./format.js";
import { histogram } from "./histogram.js";
import { MEMORY_FLAGS, memoryView } from "./memory.js";
import { memoryChartCard } from "./memory-chart.js";
import { builtIn } from "./report.js";
import { rooflines } from "./roofline.js";
import { sourceCard } from "./source.js";
import { card, command, facts, later, note, recordAgain, swatch, tiles } from "./widgets.js";

/**
 * @param {Visit} visit
 * @param {Kernel[]} kernels
 * @param {string} kernel
 */
async function counters({ recording, signal }, kernels, kernel) {
  const all = await askOnce("diagnoses");
  const own = all.kernels.filter((diagnosis) => diagnosis.kernel === kernel);
  if (own.length === 0) {
    const why = note("No counters were collected for it, so it has no diagnosis, metrics or place on the roofline.");
    return card("What limits it", why, command(recordAgain(recording, COUNTER_FLAGS)));
  }
  const metrics = ask("metrics", { kernel }, signal);
  return own.map((diagnosis, at) => {
    const device = h("small", {}, diagnosis.device);
    const levels = all.rooflines.filter((one) => one.device === diagnosis.device);
    return [
      h(
        "div",
        { class: "columns" },
        card(["What limits it", limiterBadge(diagnosis.limiter), device], diagnosisView(diagnosis)),
        card("Roofline", rooflines(recording, levels, kernels, { chosen: kernel })),
      ),
      later(metrics.then((devices) => memoryChartCard(devices[at].memory_chart))),
      card(
        ["Metrics", h("small", {}, "counts are for one launch")],
        later(metrics.then((devices) => metricsView(devices[at].metrics))),
      ),
    ];
  });
}

/**
 * @param {Visit} visit
 * @param {Kernel[]} kernels
 * @param {string} kernel
 */
async function memory({ recording, signal }, kernels, kernel) {
  const isRecorded = (await askOnce("memory")).dispatches > 0;
  const own = isRecorded && (await ask("memory", { kernel }, signal));
  if (own && own.dispatches > 0) return memoryView(own, kernels);
  return card(
    "Memory accesses",
    note("Its accesses were not inspected."),
    command(recordAgain(recording, MEMORY_FLAGS)),
  );
}

/**
 * With neither samples nor counts, its source has only what the memory findings show.
 * @param {string} name
 */
async function source(name) {
  const { kernels } = await askOnce("source");
  const own = kernels.filter(
    ({ launched_as, samples, lines, instructions }) =>
      launched_as === name && (samples > 0 || instructions.length > 0 || lines.some((line) => line.executions != null)),
  );
  return own.map((kernel) => sourceCard(kernel, "Source"));
}

/**
 * @param {Recording} recording
 * @param {string} kernel
 */
async function change({ baseline }, kernel) {
  const diff = baseline != null && (await askOnce("diff"));
  if (!diff) return null;
  const own = diff.kernels.filter(({ name }) => name === kernel);
  const metrics = diff.metrics
    .filter((one) => one.kernel === kernel)
    .map((one) => metricChanges("metric-changes", one));
  return (
    own.length > 0 &&
    card(
      ["Change", h("small", {}, `A is ${baseline}, and B is this recording`)],
      changeTable("change", own, "Kernel"),
      metrics,
    )
  );
}

/**
 * @param {Recording} recording
 * @param {string} kernel
 */
function sampled({ summary }, kernel) {
  const own = summary.sampled.kernels.filter(({ name }) => name === kernel);
  return own.map((during) =>
    card(
      [
        "While it ran",
        h("small", {}, `all of device ${deviceLabel(summary, during.device)}, over ${count(during.samples)} samples`),
      ],
      facts([
        ["Activity", percent(during.activity_percent)],
        ["Memory read", bandwidth(during.dram_read_bytes_per_second)],
        ["Memory written", bandwidth(during.dram_write_bytes_per_second)],
      ]),
      during.is_approximate && note("Other work ran beside it, and is in these figures."),
    ),
  );
}

/** @param {Kernel} kernel */
function kernelTiles(kernel) {
  const { total_ns, share_percent, timed, min_ns, max_ns } = kernel;
  const share = [estimateIf(timed != null, percent(share_percent)), " of the time in kernels"];
  /** @type {Parameters<typeof tiles>[0]} */
  const spread = [
    ["Median", time(kernel.p50_ns)],
    ["p99", time(kernel.p99_ns), `p90 ${time(kernel.p90_ns)}`],
  ];
  return tiles([
    ["Total", totalTime(kernel), total_ns == null ? "not timed" : share],
    ["Launches", count(kernel.count), isSampled(kernel) && `${count(timed)} of them timed`],
    ["Mean", figureOf(kernel, time(kernel.mean_ns)), max_ns != null && `from ${time(min_ns)} to ${time(max_ns)}`],
    ...(max_ns == null ? [] : spread),
  ]);
}

/**
 * A report has few launches' details, but knows where each kernel's longest is.
 * @param {Kernel} kernel
 * @param {string} id
 */
function longestLink({ longest_ns }, id) {
  if (builtIn?.details.some(({ event }) => event?.id === id) ?? true) return link({ tab: "timeline", event: id });
  const start = BigInt(id.split(".")[2]);
  return spanLink({ start, end: start + BigInt(longest_ns ?? 0) });
}

/**
 * @param {Visit} visit
 * @param {Kernel[]} kernels
 * @param {string} name
 */
export function showKernel(visit, kernels, name) {
  const { root, recording, signal } = visit;
  const back = h("a", { href: backTo("kernels") }, "← All kernels");
  const kernel = kernels.find((kernel) => kernel.name === name);
  if (!kernel)
    return fill(root, back, note(`This ${builtIn ? "report" : "recording"} lists no kernel called ${name}.`));
  const { label, longest } = kernel;
  const isTimed = kernel.total_ns != null;
  const longestTitle = isSampled(kernel) ? "Longest timed launch" : "Longest launch";
  const button = (/** @type {string} */ text, /** @type {string} */ href) => h("a", { class: "button", href }, text);
  const sql = `SELECT * FROM kernels\nWHERE name = '${name.replaceAll("'", "''")}'\nORDER BY end_ns - start_ns DESC LIMIT 100`;
  const launch = longest && ask("event", { id: longest }, signal).then((details) => eventFacts(recording, details));
  fill(
    root,
    h(
      "div",
      { class: "toolbar" },
      back,
      h("h1", {}, swatch(colourOf("kernels", label)), label),
      button("Launches on the timeline", eventsLink("kernels", name)),
      longest && isTimed && button(longestTitle, longestLink(kernel, longest)),
      !builtIn && button("SQL", link({ tab: "sql", sql })),
    ),
    name !== label && h("p", { class: "full-name mono", tabindex: 0 }, name),
    kernelTiles(kernel),
    h(
      "div",
      { class: "columns" },
      kernel.count > 1 &&
        card(["Durations", isSampled(kernel) && h("small", {}, "of the timed launches")], histogram(kernel)),
      launch && card(kernel.count === 1 ? "Its launch" : isTimed ? longestTitle : "One launch", later(launch)),
      sampled(recording, name),
    ),
    later(change(recording, name)),
    later(counters(visit, kernels, name)),
    later(source(name)),
    later(memory(visit, kernels, name)),
  );
}
