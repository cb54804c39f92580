// What to look at first: the conclusions that wavetap has drawn, each with where to go next.

import { link, spanLink } from "./address.js";
import { h } from "./dom.js";
import { estimateBadge, figureOf } from "./estimate.js";
import { amount, percent, sentence, time } from "./format.js";
import { typicalStepLink } from "./steps.js";
import { kernelFinder, kernelLink } from "./widgets.js";

/**
 * @typedef {object} Lead
 * @property {Child} headline
 * @property {Child[]} details a paragraph each
 * @property {Record<string, string | null | undefined | false>} evidence addresses, by their buttons' text
 */

/** @param {Omit<Lead, "evidence">} lead */
function textOf({ headline, details }) {
  return h(
    "div",
    { class: "lead" },
    h("strong", {}, headline),
    details.map((detail) => h("p", {}, detail)),
  );
}

/** @param {Advice} advice */
function adviceText({ title, evidence, remedy, gain_range_ns }) {
  const basis = gain_range_ns ? "The gain rests on a rule of thumb" : "The gain comes from replaying the recording";
  return { headline: [title, " ", estimateBadge(basis)], details: [evidence, remedy] };
}

/** @param {Advice} advice */
export const adviceView = (advice) => textOf(adviceText(advice));

/**
 * @param {Summary} summary
 * @param {Advice | undefined} advice
 */
export function exampleLink({ steady }, advice) {
  const [start, end] = advice?.example_ns ?? [];
  return start != null && end != null ? spanLink({ start, end }, { reveal: steady?.process }) : undefined;
}

/**
 * @param {Recording} recording
 * @param {Advice} advice
 * @returns {Lead}
 */
function advised(recording, advice) {
  const example = exampleLink(recording.summary, advice);
  const isOfRanks = ["straggler", "exposed_collective"].includes(advice.id) && recording.summary.ranks.length > 1;
  return {
    ...adviceText(advice),
    evidence: {
      Example: example,
      Kernel: advice.kernel != null && link({ tab: "kernels", kernel: advice.kernel }),
      Ranks: isOfRanks && link({ tab: "ranks" }),
      Timeline: !example && (typicalStepLink(recording) ?? link({ tab: "timeline" })),
    },
  };
}

/**
 * @param {Summary} summary
 * @param {Kernel[]} kernels
 * @param {Diagnosis[]} diagnoses
 * @returns {Lead[]}
 */
function longestKernel({ steady }, kernels, diagnoses) {
  const inStep = steady?.by_kernel[0];
  const kernel = kernels.find(({ name }) => name === inStep?.name) ?? kernels[0];
  if (!kernel?.share_percent) return [];
  const diagnosis = diagnoses.find((one) => one.kernel === kernel.name);
  const times = [
    `${amount(kernel.count, "launch", "launches")} of `,
    figureOf(kernel, time(kernel.mean_ns)),
    " on average.",
  ];
  const verdict = diagnosis ? [diagnosis.evidence[0], diagnosis.advice[0]].filter(Boolean).map(sentence) : [];
  const share =
    inStep?.name === kernel.name
      ? [figureOf(kernel, time(inStep.ns)), " of a step"]
      : [figureOf(kernel, percent(kernel.share_percent)), " of the time in kernels"];
  return [
    {
      headline: [kernelLink(kernel), " takes ", share],
      details: [[times, " ", verdict.join(" ")]],
      evidence: { Kernel: link({ tab: "kernels", kernel: kernel.name }) },
    },
  ];
}

/**
 * @param {Finding | undefined} worst
 * @param {Kernel[]} kernels
 * @returns {Lead[]}
 */
function wastedMemory(worst, kernels) {
  if (!worst || worst.used <= worst.needed) return [];
  const kernel = kernelFinder(kernels)(worst.kernel);
  return [
    {
      headline: [h("code", {}, worst.place), " in ", kernelLink(kernel), " wastes the most memory bandwidth"],
      details: [worst.pattern, worst.remedy].flatMap((text) => (text ? [sentence(text)] : [])),
      evidence: { Memory: link({ tab: "memory" }) },
    },
  ];
}

/**
 * @param {Recording} recording
 * @returns {Lead[]}
 */
function unfinishedWork({ unfinished }) {
  const first = unfinished.find(({ state }) => state === "running" || state === "failed") ?? unfinished[0];
  if (!first) return [];
  return [
    {
      headline: `${amount(unfinished.length, "launch", "launches")} never finished`,
      details: [
        `${first.name ?? "Unnamed work"} (${first.state})${first.range_names ? `, launched in ${first.range_names}` : ""}.`,
      ],
      evidence: { Timeline: link({ tab: "timeline", reveal: first.process }) },
    },
  ];
}

/**
 * @param {Recording} recording
 * @param {Kernel[]} kernels
 * @param {Diagnosis[]} diagnoses
 * @param {Finding[]} findings
 */
export function leads(recording, kernels, diagnoses, findings) {
  const { summary } = recording;
  const all = [
    ...unfinishedWork(recording),
    ...wastedMemory(findings[0], kernels),
    ...summary.advice.map((advice) => advised(recording, advice)),
    ...longestKernel(summary, kernels, diagnoses),
  ];
  return all.map((lead) => {
    const buttons = Object.entries(lead.evidence).map(
      ([text, href]) => href && h("a", { href, class: "button" }, `${text} →`),
    );
    return h("li", {}, textOf(lead), h("div", { class: "evidence" }, buttons));
  });
}
