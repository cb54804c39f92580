// Answers questions in a report, which has no server.

import { KIND_TITLES, hasValues } from "./format.js";

/** @param {string} id */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

/** @type {BuiltIn | null} Null unless this page is a report. */
export const builtIn = embedded("answers");

/** @type {ReducedTimeline | null} */
export const reduced = embedded("slices");

/** What a report lacks by design, which is no failure. */
export class LeftOut extends Error {}

/**
 * @param {BuiltIn} answers
 * @param {Span} span
 * @param {number[]} lanes
 * @returns {Slices}
 */
function slicesIn(answers, span, lanes) {
  const origin = BigInt(answers.recording.extent?.[0] ?? 0);
  const [from, to] = [Number(span.start - origin), Number(span.end - origin)];
  const ofLane = (/** @type {number} */ lane) => {
    const all = reduced?.slices.lanes[reduced.lanes.indexOf(lane)] ?? [];
    const within = all.filter(([start, length]) => start <= to && start + length >= from);
    return within.map(([start, ...rest]) => /** @type {Slice} */ ([start - from, ...rest]));
  };
  return { names: reduced?.slices.names ?? [], lanes: lanes.map(ofLane) };
}

/**
 * A report's search only lights up the labels that match.
 * @param {BuiltIn} answers
 * @param {Wanted} wanted
 * @returns {Matches}
 */
function matches({ kernels, recording }, { text, kind: onlyKind }) {
  const names = /** @type {Matches["names"]} */ (
    Object.fromEntries(Object.keys(KIND_TITLES).map((kind) => [kind, /** @type {number[]} */ ([])]))
  );
  const { lanes = [], slices } = reduced ?? {};
  const whole = /^"(.*)"$/s.exec(text)?.[1];
  const fits = (/** @type {string} */ name) =>
    whole == null ? name.toLowerCase().includes(text.toLowerCase()) : name === whole;
  const kernelLabels = new Set(kernels.filter(({ name }) => fits(name)).map(({ label }) => label));
  for (const { kind, lanes: own } of recording.tracks) {
    if (onlyKind ? kind !== onlyKind : hasValues(kind)) continue;
    const drawn = own.flatMap(({ number }) => slices?.lanes[lanes.indexOf(number)] ?? []);
    for (const position of new Set(drawn.map(([, , tag]) => tag >> 1))) {
      const [label, number] = slices?.names[position] ?? ["", 0];
      if (fits(label) || (kind === "kernels" && kernelLabels.has(label))) names[kind].push(number);
    }
  }
  return { count: null, names };
}

/**
 * @param {BuiltIn} answers
 * @param {Wanted & {span: Span, cells: number, lanes: number[]}} question
 * @returns {Answers["hits"]}
 */
function hits(answers, { span, cells, lanes, ...wanted }) {
  const [found, drawn] = [matches(answers, wanted).names, slicesIn(answers, span, lanes)];
  const cellNs = Number(span.end - span.start) / cells;
  return drawn.lanes.map((slices, at) => {
    const track = answers.recording.tracks.find((one) => one.lanes.some(({ number }) => number === lanes[at]));
    const names = new Set(track && found[track.kind]);
    const own = names.size > 0 ? slices.filter(([, , tag]) => names.has(drawn.names[tag >> 1][1])) : [];
    return [...new Set(own.map(([start]) => Math.floor(start / cellNs)))];
  });
}

/**
 * Of a launch's call, a report has only the name and the times.
 * @param {BuiltIn} answers
 * @param {string} id
 * @returns {Details | undefined}
 */
function eventCalled({ details }, id) {
  for (const event of details.flatMap(({ event }) => event ?? [])) {
    if (event.id === id) return event;
    const call = event.links.find((other) => other.id === id);
    if (call)
      return { ...call, links: [event], link_count: 1, linked_spans: [event], ranges: [], python: null, row: {} };
  }
}

/**
 * An analysis that failed when the report was made fails here, as it does in the viewer.
 * @param {unknown} answer
 */
function unlessFailed(answer) {
  if (answer instanceof Object && "failure" in answer) throw new Error(String(answer.failure));
  return answer;
}

/**
 * @param {BuiltIn} answers
 * @param {keyof Answers} question
 * @param {any} details
 * @returns {any}
 */
export function builtInAnswer(answers, question, details) {
  const kernel = answers.details.find(({ kernel }) => kernel === details.kernel);
  const steps = answers.steps.find(({ process }) => String(process) === details.process);
  const lacking = (/** @type {string} */ what) => {
    const remedy = `\`wavetap view ${answers.recording.argument}\` has everything.`;
    throw new LeftOut(`to stay small, this report leaves out ${what}. ${remedy}`);
  };
  switch (question) {
    case "slices":
      return slicesIn(answers, details.span, details.lanes);
    case "matches":
      return matches(answers, details);
    case "hits":
      return hits(answers, details);
    case "place":
      return null;
    case "event":
      return eventCalled(answers, details.id) ?? lacking("this event's details");
    case "metrics":
      return kernel?.metrics ?? lacking("this kernel's metrics");
    case "memory":
      return details.kernel == null ? answers.memory : (kernel?.memory ?? lacking("this kernel's memory accesses"));
    case "steps":
      return steps?.listed ?? lacking("the list of steps");
    case "step":
      return steps?.explained && steps.explained.number === details.number
        ? steps.explained.parts
        : lacking("the causes of idle time in all steps but the typical one");
    case "tree":
      unlessFailed(answers.trees);
      return (
        answers.trees.find(({ by }) => by === (details.by ?? by)) ??
        lacking("GPU time by line, module, operator and range")
      );
    case "allocations":
    case "source":
      return unlessFailed(answers[question]);
    case "statistics":
      return lacking("the statistics of spans");
    case "recording":
    case "kernels":
    case "diagnoses":
    case "diff":
      return answers[question];
    default:
      return lacking("that");
  }
}
