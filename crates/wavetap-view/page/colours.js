// A name has one colour everywhere. Device work is vivid, and the host's is pale.

const HUES = [212, 32, 152, 268, 350, 186, 50, 236, 100, 312, 14, 168];
/** The timeline is sent only the start of a long label. */
const TELLING_CHARS = 160;

/** @type {Map<string, number>} */
let leading = new Map();

/**
 * Gives the longest kernels a hue each.
 * @param {string[]} labels
 */
export function setLeadingKernels(labels) {
  leading = new Map(labels.map((label, at) => [label, HUES[at % HUES.length]]));
}

/** Saturation and lightness, which dark text can be read on in both themes. */
const TONES = {
  kernels: "40% 62%",
  copies: "88% 62%",
  graph_launches: "40% 62%",
  ranges: "46% 78%",
  api_calls: "20% 72%",
  host_samples: "30% 80%",
  samples: "0% 60%",
  allocations: "0% 60%",
};

export const TEXT_ON_SLICES = "#10151c";

/**
 * @param {Kind} kind
 * @param {string} label
 */
export function colourOf(kind, label) {
  if (kind === "kernels" && leading.has(label)) return `hsl(${leading.get(label)} 72% 63%)`;
  let hash = 0;
  for (const c of label.slice(0, TELLING_CHARS)) hash = Math.imul(hash ^ c.charCodeAt(0), 0x01000193) >>> 0;
  const mixed = (hash ^ (hash >>> 15)) >>> 0;
  return `hsl(${kind === "copies" ? 20 + (mixed % 4) * 10 : HUES[mixed % HUES.length]} ${TONES[kind]})`;
}

/** The style sheet's colours, for a canvas. */
export function themeColours() {
  const style = getComputedStyle(document.documentElement);
  const read = (/** @type {string} */ name) => style.getPropertyValue(`--${name}`);
  return {
    text: read("text"),
    faint: read("faint"),
    rule: read("rule"),
    surface: read("surface"),
    band: read("band"),
    accent: read("accent"),
    good: read("good"),
    bad: read("bad"),
    warn: read("warn"),
    font: `11px ${read("font")}`,
  };
}
