// A name has one colour everywhere. Device work is vivid, and the host's is pale.

const HUES = [212, 152, 32, 268, 184, 336, 92, 236, 50, 300, 168, 14];

/** Saturation and lightness, which dark text can be read on in both themes. */
const TONES = {
  kernels: "72% 66%",
  copies: "88% 62%",
  ranges: "46% 78%",
  api_calls: "20% 72%",
  samples: "72% 60%",
};

export const TEXT_ON_SLICES = "#10151c";

/**
 * @param {Kind} kind
 * @param {string} label
 */
export function colourOf(kind, label) {
  let hash = 0;
  // The timeline is sent only the start of a long label.
  for (const c of label.slice(0, 100)) hash = Math.imul(hash ^ c.charCodeAt(0), 0x01000193) >>> 0;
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
    bad: read("bad"),
    warn: read("warn"),
    font: `11px ${read("font")}`,
  };
}
