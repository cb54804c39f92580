// Answers questions in a report, which has no server.

/** @param {string} id */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "null");
}

/** @type {BuiltIn | null} Null unless this page is a report. */
export const builtIn = embedded("answers");

/** @type {ReducedTimeline | null} */
export const reduced = embedded("slices");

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
 * @param {string} text
 * @returns {Matches}
 */
function matches(text) {
  /** @type {Matches["names"]} */
  const names = { kernels: [], copies: [], ranges: [], api_calls: [], samples: [] };
  const { lanes = [], slices } = reduced ?? {};
  const kernel = builtIn?.kernels.find(({ name }) => name === text);
  const wanted = (kernel?.label ?? text).toLowerCase();
  for (const track of builtIn?.recording.tracks.filter(({ kind }) => kind !== "samples") ?? []) {
    const own = track.lanes.flatMap(({ number }) => slices?.lanes[lanes.indexOf(number)] ?? []);
    for (const position of new Set(own.map(([, , tag]) => tag >> 1))) {
      const [label, number] = slices?.names[position] ?? ["", 0];
      if (label.toLowerCase().includes(wanted)) names[track.kind].push(number);
    }
  }
  return { count: null, names };
}

/**
 * @param {BuiltIn} answers
 * @param {keyof Answers} question
 * @param {Record<string, any>} details
 * @returns {any}
 */
export function builtInAnswer(answers, question, details) {
  const own = answers.details.find(({ kernel, event }) =>
    details.id ? event?.id === details.id : kernel === details.kernel,
  );
  const lacking = () => {
    throw new Error(
      `this report leaves that out, to stay small. \`wavetap view ${answers.recording.argument}\` has it`,
    );
  };
  switch (question) {
    case "slices":
      return slicesIn(answers, details.span, details.lanes);
    case "search":
      return matches(details.text);
    case "event":
    case "metrics":
      return own?.[question] ?? lacking();
    case "memory":
      return details.kernel == null ? answers.memory : (own?.memory ?? lacking());
    case "recording":
    case "kernels":
    case "diagnoses":
    case "diff":
      return answers[question];
    default:
      return lacking();
  }
}
