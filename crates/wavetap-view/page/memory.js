// Memory findings on their source, worst first.

import { allocationsView } from "./allocations.js";
import { askOnce, rowsIn } from "./ask.js";
import { fill, h } from "./dom.js";
import { estimate } from "./estimate.js";
import { MISSING, amount, count, percent, plural, sentence, time } from "./format.js";
import { heatmap } from "./heatmap.js";
import { figure, table } from "./table.js";
import {
  badge,
  card,
  disclosure,
  empty,
  kernelFinder,
  kernelLink,
  later,
  meter,
  note,
  recordAgain,
} from "./widgets.js";

export const MEMORY_FLAGS = "--memory";
const FIRST_LISTINGS = 20;
const FIRST_SOURCELESS = 5;

/** @param {Finding} finding */
const excess = ({ used, needed }) => Math.max(0, used - needed);

/** @param {Finding} finding */
const efficiency = ({ used, needed }) => (used > 0 ? Math.min(100, (100 * needed) / used) : null);

/** @param {Finding} finding */
const tone = ({ used, needed }) => (used <= needed ? "good" : used < 2 * needed ? "warn" : "bad");

/**
 * The end of a sentence about a wasteful access, if another recording has its kernel's time.
 * @param {{cost_ns: number | null}} finding
 */
export function costOf({ cost_ns }) {
  if (cost_ns === 0) return ", though no sample shows that it costs time";
  return cost_ns != null && [", which costs ", estimate(time(cost_ns), "An estimate of what fixing it would save")];
}

/** @param {Finding} finding */
function annotation(finding) {
  const { space, kind, used, needed, requests, pattern, remedy } = finding;
  return h(
    "div",
    { class: `annotation ${tone(finding)}` },
    h("strong", {}, `${space} ${kind}: ${amount(used, finding.unit)} where ${count(needed)} would do`),
    ` in ${amount(requests, "request")}`,
    finding.line == null && finding.instructions > 1 && ` by ${count(finding.instructions)} instructions`,
    costOf(finding),
    ". ",
    pattern && sentence(pattern),
    remedy && h("p", {}, sentence(remedy)),
  );
}

/**
 * A finding's place, cut to fit a column. With no line it is a function and an offset, and the offset tells it apart.
 * @param {string} place
 */
export function placeLabel(place) {
  const [, name, ending] = /^(.*?)((?::\d+|\+0x[\da-f]+)?)$/s.exec(place) ?? [];
  const cut = h("span", { class: "cut" }, ending.startsWith(":") ? name.replace(/^.*\//, "") : name);
  return h("span", { class: "place mono", title: place }, cut, ending);
}

/**
 * The first few of a list, and then the rest behind their count.
 * @param {string} name
 * @param {Child[]} all
 * @param {number} first
 * @param {string} noun
 */
function firstAndRest(name, all, first, noun) {
  const rest = all.slice(first);
  const hidden = rest.length > 0 && disclosure(name, amount(rest.length, `more ${noun}`), () => rest);
  // A finding's link must reach it before it has been opened.
  if (hidden) fill(/** @type {Element} */ (hidden.lastElementChild), rest);
  return [all.slice(0, first), hidden];
}

/**
 * One kernel's excerpts of one file, joined, with each wasteful access explained under its line.
 * @param {string} name
 * @param {Finding[]} findings
 * @param {Map<Finding, HTMLElement>} places is given the element that shows each finding
 */
function listing(name, findings, places) {
  const placed = (/** @type {Finding} */ finding, /** @type {HTMLElement} */ element) => {
    places.set(finding, element);
    return element;
  };
  const texts = new Map(findings.flatMap(({ source }) => source.map(({ line, text }) => [line, text])));
  const numbers = [...texts.keys()].sort((a, b) => a - b);
  const lines = numbers.map((number, at) => {
    const own = findings.filter(({ line }) => line === number);
    const ratios = own.map((one) =>
      badge(`${one.kind} ${one.needed > 0 ? (one.used / one.needed).toFixed(1) : MISSING}×`, tone(one)),
    );
    const line = h(
      "div",
      { class: `line ${own.length > 0 ? tone(own[0]) : ""}` },
      h("span", {}, String(number)),
      h("code", {}, texts.get(number)),
      ratios,
    );
    own.forEach((one) => placed(one, line));
    return [
      at > 0 && number > numbers[at - 1] + 1 && h("div", { class: "line gap" }, h("span", {}, "⋯")),
      line,
      own.filter(excess).map((one) => placed(one, annotation(one))),
    ];
  });
  const sourceless = findings.filter((one) => !places.has(one) && excess(one));
  const explained = sourceless.map((one) =>
    placed(one, h("div", { class: "sourceless" }, h("h3", {}, placeLabel(one.place)), annotation(one))),
  );
  const remedy = sourceless.some(({ line }) => line == null)
    ? "Compile with line information (nvcc -lineinfo) to see the source."
    : "This source was left out, or the recording lacks it. Give its folder with --source.";
  return [
    numbers.length > 0 && h("div", { class: "listing" }, lines),
    firstAndRest(name, explained, FIRST_SOURCELESS, "finding"),
    sourceless.length > 0 && note(remedy),
  ];
}

/** @param {HTMLElement} element */
function reveal(element) {
  for (let outer = element.closest("details"); outer; outer = outer.parentElement?.closest("details") ?? null) {
    outer.open = true;
  }
  element.tabIndex = -1;
  element.scrollIntoView({ block: "center" });
  element.focus({ preventScroll: true });
}

/**
 * @param {Memory} memory
 * @param {Kernel[]} kernels
 */
export function memoryView(memory, kernels) {
  const { model, findings, finding_count } = memory;
  const find = kernelFinder(kernels);
  /** @type {Map<string, Finding[]>} */
  const byFile = new Map();
  const keyOf = (/** @type {Finding} */ { kernel, file }) => JSON.stringify([kernel, file]);
  for (const finding of findings) byFile.set(keyOf(finding), [...(byFile.get(keyOf(finding)) ?? []), finding]);
  /** @type {Map<Finding, HTMLElement>} */
  const places = new Map();
  const listings = [...byFile.values()]
    .filter((own) => own.some((one) => excess(one) || one.source.length > 0))
    .map((own, at) => {
      const title = [kernelLink(find(own[0].kernel)), h("small", { class: "mono" }, own[0].file)];
      return { isWasteful: own.some(excess), card: card(title, listing(`findings${at}`, own, places)) };
    });
  const cards = (/** @type {boolean} */ areWasteful) => {
    const own = listings.filter(({ isWasteful }) => isWasteful === areWasteful).map(({ card }) => card);
    return firstAndRest(areWasteful ? "wasteful" : "efficient", own, FIRST_LISTINGS, "listing");
  };

  const place = (/** @type {Finding} */ finding) => {
    const [target, label] = [places.get(finding), placeLabel(finding.place)];
    return target ? h("button", { class: "link", onclick: () => reveal(target) }, label) : label;
  };
  const list = table(
    "findings",
    findings,
    [
      { title: "Line", style: "text", key: (row) => row.place, cell: place },
      {
        title: "Kernel",
        style: "name",
        key: (row) => find(row.kernel).label,
        cell: (row) => kernelLink(find(row.kernel)),
      },
      { title: "Access", style: "text", key: (row) => row.space + row.kind, cell: (row) => `${row.space} ${row.kind}` },
      { title: "Pattern", style: "wrap", cell: (row) => row.pattern },
      { title: "Efficiency", key: efficiency, cell: (row) => meter(efficiency(row), percent(efficiency(row))) },
      figure("Wasted", excess, count),
      figure("Used", (row) => row.used, count),
      { title: "Unit", style: "text", cell: (row) => plural(row.unit) },
      figure("Requests", (row) => row.requests, count),
    ],
    { page: 8 },
  );
  const how = `${amount(memory.dispatches, "dispatch", "dispatches")}, hardware model ${model.name}${memory.simulator ? `, simulated by ${memory.simulator}` : ""}`;
  const cut =
    findings.length < finding_count &&
    note(`These are the worst ${count(findings.length)} of ${count(finding_count)}.`);
  return [
    card(
      ["Memory accesses", h("small", { title: model.description }, how)],
      findings.length > 0 ? list : note("No accesses were seen."),
      cut,
    ),
    cards(true),
    memory.allocations.length > 0 &&
      card(["Heatmap", h("small", {}, "requests by place in each allocation")], heatmap(memory)),
    cards(false),
  ];
}

/** @param {Visit} visit */
export async function showMemory({ root, recording }) {
  const [memory, kernels] = await Promise.all([askOnce("memory"), askOnce("kernels")]);
  const hasAccesses = memory.dispatches > 0 || memory.findings.length > 0;
  const hasAllocations = rowsIn(recording, "allocations") > 0;
  if (hasAccesses || hasAllocations) {
    const inUse = () => askOnce("allocations").then((all) => all && allocationsView(recording.summary, all));
    return fill(root, hasAccesses && memoryView(memory, kernels), hasAllocations && later(inUse()));
  }
  const accesses =
    "Inspecting each access names the source lines that waste bandwidth, and shows which data is hot. This run did not.";
  const use = "Recording allocations shows GPU memory over time, and who held it at the peak. This run did not.";
  fill(
    root,
    empty("No memory findings", accesses, recordAgain(recording, MEMORY_FLAGS)),
    empty("No allocations", use, recordAgain(recording, "--allocations")),
  );
}
