// The column of titles beside the tracks, with its buttons to open, fold and pin.

import { h } from "./dom.js";
import { amount, hasValues } from "./format.js";

/** @param {import("./rows.js").Row} row */
function hint({ title, detail, track }) {
  const size = track && amount(track.count, track.kind.endsWith("samples") ? "sample" : "event");
  const isCrowded = track?.lanes.some(({ role }) => role === "crowded");
  const lines = [
    `${title} ${detail}`,
    size,
    track?.description,
    track?.variety === "untimed" && "Each mark is a launch. When the work ran, and for how long, is not known.",
    track?.variety === "sampled" &&
      (track.kind === "host_samples"
        ? "Each sample is drawn until the next, so what ran between them is not seen."
        : "Only these launches were timed, so the gaps between them are not idle time."),
    isCrowded && "Its last lane holds all that overlaps more deeply.",
  ];
  return lines.filter(Boolean).join("\n");
}

/**
 * @param {import("./scene.js").Scene} scene
 * @param {(set: Set<string>, key: string) => void} flip
 */
export function labelsOf({ layout, toggled, pinned }, flip) {
  const headers = layout.headers.map(({ group: { key, title, detail }, isOpen, top, height }) => {
    const attributes = {
      class: "group",
      id: `open-${key}`,
      title: detail,
      "aria-expanded": String(isOpen),
      style: { height: `${height}px` },
    };
    return { top, element: h("button", { ...attributes, onclick: () => flip(toggled, key) }, title) };
  });
  const rows = layout.rows.map(({ row, group, top, height }) => {
    const { key, title, detail, track } = row;
    /** @type {(verb: string, set: Set<string>, sign: string, label: string) => HTMLElement} */
    const button = (verb, set, sign, label) => {
      const names = { class: verb, id: `${verb}-${key}`, title: label, "aria-label": `${label}: ${title} ${detail}` };
      return h("button", { ...names, "aria-pressed": String(set.has(key)), onclick: () => flip(set, key) }, sign);
    };
    const canFold = track && !hasValues(track.kind) && track.lanes.length > 1;
    const children = [
      canFold && button("fold", toggled, toggled.has(key) ? "▸" : "▾", "Fold to one lane"),
      h("span", {}, pinned.has(key) && layout.headers.length > 1 && `${group.title}: `, title),
      h("small", {}, detail),
      (track || title === "Steps") && button("pin", pinned, "↑", "Pin to the top"),
    ];
    return {
      top,
      element: h(
        "div",
        {
          class: `row ${!track ? "bands" : hasValues(track.kind) ? "values" : ""}`,
          title: hint(row),
          style: { height: `${height}px` },
        },
        children,
      ),
    };
  });
  const all = [...headers, ...rows].sort((a, b) => a.top - b.top);
  const elements = (/** @type {boolean} */ arePinned) =>
    all.filter(({ top }) => top < layout.pinnedHeight === arePinned).map(({ element }) => element);
  return [h("div", { class: "pinned" }, elements(true)), elements(false)];
}
