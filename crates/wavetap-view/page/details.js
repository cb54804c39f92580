// What is said of one event.

import { link } from "./address.js";
import { poolKind } from "./allocations.js";
import { fill, h } from "./dom.js";
import { amount, bandwidth, bytes, count, deviceLabel, moment, number, sample, time } from "./format.js";
import { processTitle } from "./rows.js";
import { spanOf } from "./viewport.js";
import { badge, facts, kernelLink, note } from "./widgets.js";

const NOUNS = {
  kernels: "kernel",
  copies: "copy",
  graph_launches: "graph",
  ranges: "range",
  api_calls: "API call",
  host_samples: "Python",
  samples: "sample",
  allocations: "memory",
};
const INNERMOST_RANGES = 4;

/** @param {bigint} ns */
const exactly = (ns) => (ns < 1000n && ns > -1000n ? `${ns} ns` : `${time(Number(ns))} (${count(ns)} ns)`);

/** @param {string[]} ranges outermost first */
function rangePath(ranges) {
  const path = h("p", { class: "path-of-ranges" });
  const show = (/** @type {number} */ from) => {
    const outer = from > 0 && [h("button", { class: "link", onclick: () => show(0) }, `${from} more`), " › "];
    fill(path, h("span", { class: "note" }, "Launched in "), outer, ranges.slice(from).join(" › "));
  };
  show(Math.max(0, ranges.length - INNERMOST_RANGES));
  return path;
}

/**
 * A title and a line, from what the timeline draws.
 * @param {import("./scene.js").Hit} hit
 */
export function sliceText({ lane: { role, track }, slice, label }) {
  if (role === "values") {
    const [least, mean, most] = slice.slice(2).map((value) => sample(value, track));
    return [
      track.kind === "allocations" ? poolKind(track.label) : (track.label ?? ""),
      least === most ? mean : `mean ${mean}, from ${least} to ${most}`,
    ];
  }
  const [, length, tag, events] = slice;
  if (role === "gaps") return [`No value: ${label}`, time(length)];
  if (track.variety === "untimed") {
    return events > 1
      ? [`${count(events)} launches, not timed`, `One is ${label}`]
      : [label, "launched here, not timed"];
  }
  if (track.kind === "host_samples" && track.variety === "sampled") {
    return events > 1 ? [`${count(events)} samples`, `One is at ${label}`] : [label, "one sample of the thread"];
  }
  if (events > 1) return [`${count(events)} events in ${time(length)}`, `The longest is ${label}`];
  return [label, tag & 1 ? `never ended; open for at least ${time(length)}` : time(length)];
}

/**
 * A sample's value, with its unit.
 * @param {Details} event
 * @param {Track | undefined} track
 */
function sampleValue({ row, start, end }, track) {
  if (row.value == null) return `none: ${row.reason}`;
  const value = Number(row.value);
  if (track?.variety !== "rate") return sample(value, track);
  const rate = (1e9 * value) / Number(BigInt(end) - BigInt(start));
  return `${sample(rate, track)} (${sample(value, { ...track, variety: "plain" })} in this sample)`;
}

/**
 * @param {Recording} recording
 * @param {Details} event
 */
export function eventFacts({ summary, processes, devices, tracks }, event) {
  const { row, kind, links } = event;
  const { start, end } = spanOf(event);
  const text = (/** @type {string} */ column) => row[column] != null && String(row[column]);
  const size = (/** @type {string} */ column) => row[column] != null && bytes(Number(row[column]));
  const shape = (/** @type {string} */ name) =>
    row[`${name}_x`] != null && ["x", "y", "z"].map((axis) => row[`${name}_${axis}`] ?? "?").join(" × ");
  const process = processes.find((one) => one.process === row.process);
  const device = devices.find((one) => one.device === row.device);
  const track = tracks.find(({ lanes }) => lanes.some(({ number }) => number === event.lane));
  const isTimed = row.timing !== "untimed";
  const isPlaced = isTimed && row.timing !== "duration_only";
  // Timing a launch delays it.
  const call = isPlaced && row.timing !== "sampled" && kind !== "api_calls" && links[0];
  const length = event.unfinished ? `never ended; at least ${time(Number(end - start))}` : exactly(end - start);
  // These are drawn until the next, which is not how long they took.
  const hasLength = kind !== "allocations" && !(kind === "host_samples" && row.duration_ns == null);
  const moved = kind === "copies" && row.bytes != null && end > start && row.kind !== "map";
  return [
    facts([
      ["Duration", hasLength && (isTimed ? length : "not timed")],
      ["Start", isPlaced ? moment(start - BigInt(summary.start_ns)) : "not known"],
      ["start_ns", isPlaced && String(start)],
      ["Since its launch", call && exactly(start - BigInt(call.start))],
      ["Value", kind === "samples" && sampleValue(event, track)],
      ["Operation", text("operation")],
      ["Size", size("bytes")],
      ["In use afterwards", size("allocated_bytes")],
      ["Reserved", size("reserved_bytes")],
      ["Bandwidth", moved && bandwidth((1e9 * Number(row.bytes)) / Number(end - start))],
      ["Grid", shape("grid")],
      ["Block", shape("block")],
      ["Threads", row.grid_x == null && shape("global")],
      ["Registers", text("registers")],
      ["Shared memory", size("shared_bytes")],
      ["Timing", isTimed && text("timing")],
      ["Stands for", text("weight") && `${number(Number(row.weight))} launches`],
      ["Graph", kind !== "graph_launches" && text("graph") && `${row.graph}, node ${row.graph_node ?? "not known"}`],
      ["Status", text("status")],
      ["Domain", text("domain")],
      ["Device", text("device") && `${deviceLabel(summary, row.device)}${device?.name ? `: ${device.name}` : ""}`],
      ["Queue", text("queue")],
      ["Process", process && processTitle(process).replace("Process ", "")],
      ["Thread", text("tid")],
      ["Dispatch", text("dispatch_id")],
      ["Correlation", text("correlation_id")],
      ["Arguments", text("arguments")],
    ]),
    event.python &&
      kind !== "host_samples" &&
      h(
        "p",
        { class: "python" },
        h("span", { class: "note" }, "From "),
        h("code", {}, event.python.line, event.python.call && `, in ${event.python.call}`),
      ),
    event.ranges.length > 0 && rangePath(event.ranges),
  ];
}

/**
 * @param {Recording} recording
 * @param {Details} event
 * @param {(id: string) => unknown} select
 */
export function eventPanel(recording, event, select) {
  const { kind, label, row, links, link_count } = event;
  const name = kind === "allocations" ? poolKind(label) : String(row.name ?? label);
  const buttons = links.map((other) => h("button", { class: "link", onclick: () => select(other.id) }, other.label));
  const more = link_count > buttons.length && note(`and ${amount(link_count - buttons.length, "other")}`);
  const isWork = kind === "kernels" || kind === "copies" || kind === "graph_launches";
  return [
    h("h2", { role: "status" }, badge(NOUNS[kind]), kind === "kernels" ? kernelLink({ name, label }) : name),
    eventFacts(recording, event),
    links.length > 0 &&
      h("div", { class: "links" }, h("span", { class: "note" }, isWork ? "Launched by" : "Launched"), buttons, more),
    isWork && links.length === 0 && note("The call that launched it was not recorded."),
    kind === "kernels" && name !== label && h("p", { class: "mono note" }, name),
  ];
}

/**
 * A report knows no more of an event than it draws.
 * @param {Recording} recording
 * @param {import("./scene.js").Hit} hit
 * @param {Kernel[]} kernels
 */
export function slicePanel({ summary }, hit, kernels) {
  const [title, detail] = sliceText(hit);
  const { kind } = hit.lane.track;
  const alike = kind === "kernels" ? kernels.filter(({ label }) => label === hit.label) : [];
  const others = h("a", { href: link({ tab: "kernels", search: hit.label.split("<")[0] }) }, "Kernels of this name");
  return [
    h("h2", { role: "status" }, badge(NOUNS[kind]), title),
    h("p", {}, `${detail}, from ${moment(hit.span.start - BigInt(summary.start_ns))}`),
    kind === "kernels" && (alike.length === 1 ? kernelLink(alike[0]) : others),
  ];
}
