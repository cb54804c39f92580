// Totals for a span of the timeline.

import { poolKind } from "./allocations.js";
import { ask } from "./ask.js";
import { h } from "./dom.js";
import { estimate } from "./estimate.js";
import { KIND_TITLES, amount, count, deviceLabel, moment, percent, sample, time } from "./format.js";
import { adviceView } from "./leads.js";
import { stepSection } from "./steps.js";
import { figure, table } from "./table.js";
import { badge, kernelLink, later, meter, note, switcher } from "./widgets.js";

/**
 * @param {SpanStatistics["tables"][0]} own
 * @param {number} length the span's
 */
function totals({ kind, rows, names }, length) {
  const share = (/** @type {SpanRow} */ row) => (row.total_ns == null ? null : (100 * row.total_ns) / length);
  return [
    table(kind, rows, [
      {
        title: "Name",
        style: "name",
        key: (row) => row.label,
        cell: (row) => (kind === "kernels" ? kernelLink(row) : row.label),
      },
      {
        title: "Of the span",
        hint: "Above 100% where events overlap",
        key: share,
        cell: (row) => meter(share(row), percent(share(row))),
      },
      figure("Time in the span", (row) => row.total_ns, time),
      figure("Count", (row) => row.count, count),
      figure("Mean", (row) => row.total_ns && row.total_ns / row.count, time),
      figure("Longest", (row) => row.max_ns, time),
    ]),
    rows.some((row) => row.total_ns == null) &&
      note("A name has no total if some of its launches were not timed. Those are counted when they were launched."),
    rows.length < names && note(`These are the longest ${count(rows.length)} of ${count(names)} names.`),
  ];
}

/**
 * Samples tell what share of its time a thread was at a line, but not for how long.
 * @param {SpanStatistics["tables"][0]} own
 */
function sampledLines({ rows, count: all }) {
  const share = (/** @type {SpanRow} */ row) => (100 * row.count) / all;
  const basis = `From ${amount(all, "sample")} of all threads`;
  return table("lines", rows, [
    {
      title: "Line",
      style: "name",
      key: (row) => row.label,
      cell: (row) => h("span", { title: row.label }, row.label),
    },
    { title: "Of the samples", key: share, cell: (row) => meter(share(row), estimate(percent(share(row)), basis)) },
    figure("Samples", (row) => row.count, count),
  ]);
}

/**
 * @param {SpanStatistics["counters"]} counters
 * @param {Recording} recording
 */
function counterFigures(counters, { summary, tracks }) {
  const rows = counters.map((row) => ({ ...row, track: tracks.find(({ lanes }) => lanes[0].number === row.lane) }));
  return table("counters", rows, [
    {
      title: "Counter",
      style: "name",
      cell: ({ track }) => (track?.kind === "allocations" ? poolKind(track.label) : track?.label),
    },
    { title: "Device", cell: ({ track }) => deviceLabel(summary, track?.device) },
    { title: "Mean", cell: ({ mean, track }) => sample(mean, track) },
    { title: "Least", cell: ({ least, track }) => sample(least, track) },
    { title: "Most", cell: ({ most, track }) => sample(most, track) },
  ]);
}

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {AbortSignal} signal
 */
async function statistics(recording, span, signal) {
  const { tables, counters } = await ask("statistics", { span }, signal);
  /** @type {[string, string, () => Child][]} */
  const choices = tables
    .filter((own) => own.count > 0)
    .map((own) => [
      own.kind,
      `${KIND_TITLES[own.kind]}: ${count(own.count)}${own.total_ns == null ? "" : ` in ${time(own.total_ns)}`}`,
      () =>
        own.kind === "host_samples" && own.total_ns == null
          ? sampledLines(own)
          : totals(own, Number(span.end - span.start)),
    ]);
  if (counters.length > 0) choices.push(["samples", "Device counters", () => counterFigures(counters, recording)]);
  return choices.length > 0 ? switcher("span", choices) : note("Nothing was recorded in this span.");
}

/**
 * @param {Recording} recording
 * @param {Span} span
 * @param {Exact | null | undefined} stepping a process, if the span is one of its steps
 * @param {AbortSignal} signal
 */
export function spanPanel(recording, span, stepping, signal) {
  const { summary } = recording;
  const [from, to] = [span.start, span.end].map((at) => moment(at - BigInt(summary.start_ns)));
  const advice = summary.advice.find(({ example_ns }) => String(example_ns) === String([span.start, span.end]));
  const subject = stepping == null ? advice && adviceView(advice) : later(stepSection(String(stepping), span));
  return [
    h(
      "h2",
      { role: "status" },
      badge(stepping == null ? "span" : "step"),
      time(Number(span.end - span.start)),
      h("small", {}, `from ${from} to ${to}, over all tracks`),
    ),
    h("div", { class: subject ? "sides" : "pile" }, subject, later(statistics(recording, span, signal))),
  ];
}
