// A process's steps, and what is said of one of them.

import { spanLink } from "./address.js";
import { ask } from "./ask.js";
import { h } from "./dom.js";
import { estimateIf } from "./estimate.js";
import { amount, percent, time } from "./format.js";
import { figure, table } from "./table.js";
import { facts, later, note, stack, swatch } from "./widgets.js";

/** @type {Record<Step["role"], string>} */
export const ROLES = {
  steady: "steady",
  warm_up: "warm-up",
  irregular: "irregular",
  paused: "paused",
  operators: "slowed by tracing operators",
  last: "last",
};

/** @type {Record<string, string>} The host's causes are warm, and the device's are cool. */
export const CAUSE_COLOURS = {
  host_wait: "hsl(38 85% 60%)",
  stall: "hsl(4 75% 62%)",
  sync: "hsl(330 60% 66%)",
  launch_bound: "hsl(54 70% 56%)",
  copy: "hsl(168 50% 52%)",
  collective: "hsl(268 55% 68%)",
  other_stream: "hsl(110 38% 58%)",
  between_kernels: "hsl(215 16% 66%)",
};

/** @type {Map<string, Promise<any>>} */
const asked = new Map();
/** @type {Promise<unknown>} */
let queue = Promise.resolve();

/** @type {(question: string, details: object) => string} */
const keyOf = (question, details) => JSON.stringify([question, details]);

/**
 * A long job's answers take seconds, so they are kept. They are asked for one at a time, since a browser has few
 * connections to a server, and the timeline needs one.
 * @template {"steps" | "step"} Q
 * @param {Q} question
 * @param {Record<string, unknown>} details
 * @returns {Promise<Answers[Q]>}
 */
function askInTurn(question, details) {
  const key = keyOf(question, details);
  const answer = asked.get(key) ?? queue.then(() => ask(question, details));
  if (!asked.has(key)) queue = answer.catch(() => asked.delete(key));
  asked.set(key, answer);
  return answer;
}

/** @param {Exact} process */
export const stepsOf = (process) => askInTurn("steps", { process: String(process) });

/** @param {Exact} process */
export const areStepsAsked = (process) => asked.has(keyOf("steps", { process: String(process) }));

/**
 * @param {Exact} process
 * @param {number} number a step's
 */
export const partsOf = (process, number) => askInTurn("step", { process: String(process), number });

/** @param {{start: Exact, end: Exact}} step */
export const lengthOf = ({ start, end }) => Number(BigInt(end) - BigInt(start));

/**
 * @param {Exact} process
 * @param {{start: Exact, end: Exact}} step
 */
export const stepLink = (process, step) => spanLink(step, { step: process, reveal: process });

/** @param {Recording} recording */
export function typicalStepLink({ summary, typical_step }) {
  const [start, end] = typical_step ?? [];
  return summary.steady && start != null && end != null ? stepLink(summary.steady.process, { start, end }) : undefined;
}

/** @param {Parts["idle"][number]} part */
export const causeText = ({ words, python }) => (python ? `${words}, at ${python.line}` : words);

/**
 * A step's time, as a bar and a table of what the GPU does meanwhile.
 * @param {Parts} step
 * @param {(cause: string | null) => string | undefined} evidence leads from a cause, or from null for the kernels
 */
export function stepParts({ step_ns, busy_ns, idle, is_estimate }, evidence = () => undefined) {
  const parts = [
    { ns: busy_ns, title: "runs kernels", colour: "var(--accent)", href: evidence(null) },
    ...idle.map((part) => ({
      ns: part.ns,
      title: causeText(part),
      colour: CAUSE_COLOURS[part.cause] ?? "var(--unknown)",
      href: evidence(part.cause),
    })),
  ];
  return [
    stack(parts, is_estimate),
    table("parts", parts, [
      {
        title: "The GPU",
        style: "wrap",
        cell: ({ title, colour, href }) => [swatch(colour), h(href ? "a" : "span", { href, title }, title)],
      },
      figure(
        "Time",
        ({ ns }) => ns,
        (ns) => estimateIf(is_estimate, time(ns)),
      ),
      figure(
        "Share",
        ({ ns }) => (100 * ns) / step_ns,
        (share) => estimateIf(is_estimate, percent(share)),
      ),
    ]),
  ];
}

/**
 * What the timeline's panel says of a span that is a step.
 * @param {string} process
 * @param {Span} span
 */
export async function stepSection(process, span) {
  const step = (await stepsOf(process)).steps.find(
    ({ start, end }) => BigInt(start) === span.start && BigInt(end) === span.end,
  );
  if (!step) return null;
  const alone = `This is the step taken alone, as by \`wavetap summary --steps ${step.number}\`. Idle time that the step before it caused may count as slow launching.`;
  const parts = partsOf(process, step.number).then((parts) =>
    parts
      ? [stepParts(parts), note(alone)]
      : note("Causes of idle time are worked out only for a command's busiest process."),
  );
  return [
    facts([
      ["Step", `${step.number} (${ROLES[step.role]})`],
      ["Launched", amount(step.kernels, "kernel")],
    ]),
    later(parts),
  ];
}
