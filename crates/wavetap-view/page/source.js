// A kernel's source lines, with their stalls and their wasteful memory accesses together.

import { link } from "./address.js";
import { askOnce } from "./ask.js";
import { fill, h } from "./dom.js";
import { estimate, estimateIf, isLight } from "./estimate.js";
import { MISSING, amount, count, number, percent, sentence, time } from "./format.js";
import { costOf } from "./memory.js";
import { figure, table } from "./table.js";
import { badge, card, empty, kernelLink, meter, note, recordAgain, warnings } from "./widgets.js";

/** A line with a smaller share of its kernel's samples gets no explanation. */
const EXPLAINED_PERCENT = 5;
/** A smaller share of a line's or a kernel's samples goes unmentioned. */
const NOTABLE_PERCENT = 15;

/** @param {Partial<SourcePlace> & {offset?: number | null}} place */
const placeText = ({ file, line, offset }) =>
  file != null ? `${file.replace(/^.*\//, "")}:${line}` : offset != null ? `0x${offset.toString(16)}` : MISSING;

/** @param {Stall[]} stalls */
const notable = (stalls) => stalls.filter(({ percent }, at) => at === 0 || percent >= NOTABLE_PERCENT);

/** @param {Stall} stall */
const stallText = (stall) => `${percent(stall.percent)} ${stall.meaning}`;

/**
 * @param {Hotspot} kernel
 * @param {Entry} entry
 */
function share({ has_too_few_samples, margin_percent }, entry) {
  if (has_too_few_samples || entry.samples === 0) return null;
  const basis = `${amount(entry.samples, "sample")}. 19 times in 20, the share is within ${number(margin_percent)} points`;
  return meter(entry.percent, estimate(percent(entry.percent), basis));
}

/**
 * @param {Hotspot} kernel
 * @param {Entry} entry
 */
function stallLines({ has_too_few_samples }, { percent, stalls, waits_for, samples }) {
  if (has_too_few_samples || !(percent >= EXPLAINED_PERCENT)) return [];
  const loads = waits_for.filter((load) => 100 * load.samples >= NOTABLE_PERCENT * samples);
  return [...notable(stalls).map(stallText), ...loads.map((load) => `It waits for the load at ${placeText(load)}`)];
}

/** @param {Waste} waste */
function wasteView({ access, used, needed, unit, cost_ns, pattern, remedy }) {
  return h(
    "div",
    { class: "annotation bad" },
    h("strong", {}, `${access}: ${amount(used, unit)} where ${count(needed)} would do`),
    costOf({ cost_ns }),
    ". ",
    pattern && sentence(pattern),
    remedy && h("p", {}, sentence(remedy)),
  );
}

/** @param {Branch} branch */
const branchView = ({ lanes_before, lanes_after }) =>
  h(
    "div",
    { class: "annotation warn" },
    h("strong", {}, "Divergent branch: "),
    `${lanes_before.toFixed(1)} lanes reach it, and a path from it has ${lanes_after.toFixed(1)}.`,
  );

/**
 * @param {Hotspot} kernel
 * @param {string} file
 */
function listing(kernel, file) {
  const lines = kernel.lines.filter((line) => line.file === file).sort((a, b) => a.line - b.line);
  const rows = lines.map((line, at) => {
    const isHere = (/** @type {Partial<SourcePlace>} */ other) => other.file === file && other.line === line.line;
    const [stalls, wastes] = [stallLines(kernel, line), kernel.memory.filter(isHere)];
    const lanes = line.active_lanes == null ? "" : `, ${line.active_lanes.toFixed(1)} lanes`;
    return [
      at > 0 && line.line > lines[at - 1].line + 1 && h("div", { class: "line gap" }, h("span", {}, "⋯")),
      h(
        "div",
        { class: `line ${wastes.length > 0 ? "bad" : stalls.length > 0 ? "warn" : ""}` },
        h("span", {}, String(line.line)),
        h("code", {}, line.source[0]?.text),
        line.executions != null && badge(`${amount(line.executions, "instruction")}${lanes}`),
        share(kernel, line),
      ),
      stalls.length > 0 &&
        h(
          "div",
          { class: "annotation warn" },
          stalls.map((text) => h("div", {}, sentence(text))),
        ),
      wastes.map(wasteView),
      kernel.divergent_branches.filter(isHere).map(branchView),
    ];
  });
  return [h("h3", { class: "mono" }, file), h("div", { class: "listing" }, rows)];
}

/** @param {Hotspot} kernel */
function instructionTable(kernel) {
  return table(
    "instructions",
    kernel.instructions,
    [
      { title: "Offset", style: "text", key: (row) => row.offset, cell: (row) => h("code", {}, placeText(row)) },
      { title: "Instruction", style: "name", cell: (row) => h("code", {}, row.source[0]?.text ?? MISSING) },
      { title: "Share", key: (row) => row.percent, cell: (row) => share(kernel, row) },
      figure("Samples", (row) => row.samples, count),
      figure("Executed", (row) => row.executions, count),
      { title: "Why", style: "wrap", cell: (row) => stallLines(kernel, row).map(sentence).join(" ") },
    ],
    { page: 25 },
  );
}

/**
 * @param {Hotspot} kernel
 * @param {Child} title
 */
export function sourceCard(kernel, title) {
  const { samples, margin_percent, has_too_few_samples, stalls, lines, instructions, memory } = kernel;
  const margin =
    has_too_few_samples || margin_percent == null ? "" : `, so shares are ±${margin_percent.toFixed(1)} points`;
  const remedy = stalls[0]?.remedy;
  return card(
    [title, samples > 0 && h("small", {}, amount(samples, "sample") + margin)],
    has_too_few_samples &&
      samples > 0 &&
      note("These are too few samples to go by. Run the kernel for longer, or more often."),
    !has_too_few_samples &&
      stalls.length > 0 &&
      h("p", {}, notable(stalls).map(stallText).map(sentence).join(" "), remedy && ` ${remedy}`),
    [...new Set(lines.map(({ file }) => file))].map((file) => listing(kernel, file)),
    instructions.length > 0 && instructionTable(kernel),
    memory.filter(({ file }) => file == null).map(wasteView),
    lines.length === 0 &&
      note("It has no line table. For your own kernels, compile with nvcc's -lineinfo or hipcc's -g."),
    lines.some(({ source }) => source.length === 0) &&
      note("Some source was left out, or the recording lacks it. Give its folder with --source."),
    samples > 0 && note("Samples are of all of its launches together. A stall shows at the line that waits."),
  );
}

/** @param {Visit} visit */
export async function showSource({ root, recording, params }) {
  const { kernels, kernel_count, caveats } = await askOnce("source");
  if (kernels.length === 0) {
    const why = "PC sampling shows which of a kernel's lines take its time, and what they wait for. This run did none.";
    return fill(root, warnings(caveats), empty("No samples of kernels", why, recordAgain(recording, "--pc-sampling")));
  }
  const chosen = kernels[Number(params.get("function"))] ?? kernels[0];
  const name = (/** @type {Hotspot} */ kernel) => {
    const href = link({ ...Object.fromEntries(params), function: kernels.indexOf(kernel), scroll: null });
    return h(kernel === chosen ? "strong" : "a", { href: kernel !== chosen && href, title: kernel.name }, kernel.label);
  };
  const list = table(
    "kernels",
    kernels,
    [
      { title: "Kernel", style: "name", key: (row) => row.label, cell: name },
      figure(
        "Time",
        (row) => row.total_ns,
        (ns) => estimateIf(isLight(recording.summary), time(ns)),
      ),
      figure("Samples", (row) => row.samples, count),
      figure("Wasteful accesses", (row) => row.memory.length, count),
      {
        title: "Commonest stall",
        style: "wrap",
        cell: (row) => !row.has_too_few_samples && row.stalls.slice(0, 1).map(stallText),
      },
    ],
    { page: 6 },
  );
  const { launched_as, label } = chosen;
  const lacking = kernels.every(({ samples }) => samples === 0)
    ? "--pc-sampling"
    : kernels.every(({ memory }) => memory.length === 0) && "--memory";
  fill(
    root,
    warnings(caveats),
    card(
      [
        "Kernels",
        kernels.length < kernel_count && h("small", {}, `first ${count(kernels.length)} of ${count(kernel_count)}`),
      ],
      list,
    ),
    sourceCard(chosen, launched_as == null ? label : kernelLink({ name: launched_as, label })),
    lacking &&
      note(
        `To see stalls and memory findings together, record the program again with ${lacking}, and add that recording with --with.`,
      ),
  );
}
