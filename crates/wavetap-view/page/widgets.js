// Pieces that several tabs share.

import { link } from "./address.js";
import { colourOf } from "./colours.js";
import { fill, h } from "./dom.js";

/**
 * @param {Child} title
 * @param {...Child} children
 */
export function card(title, ...children) {
  return h("section", { class: "card" }, h("h2", {}, title), children);
}

/** @param {...Child} children */
export function note(...children) {
  return h("p", { class: "note" }, children);
}

/** @param {string[]} lines */
export function warnings(lines) {
  return (
    lines.length > 0 &&
    h(
      "ul",
      { class: "warnings" },
      lines.map((line) => h("li", {}, line)),
    )
  );
}

/** @param {unknown} error */
export function failure(error) {
  const text = error instanceof Error ? error.message : String(error);
  return h("p", { class: "failure", role: "alert" }, text.charAt(0).toUpperCase() + text.slice(1));
}

/** @param {unknown} error */
export function isAbort(error) {
  return error instanceof DOMException && error.name === "AbortError";
}

/**
 * A place that is filled when its contents come.
 * @param {Promise<Child>} contents
 */
export function later(contents) {
  const place = h("div", { class: "later", "aria-busy": "true" });
  const settled = contents.catch((error) => !isAbort(error) && failure(error));
  void settled.then((children) => {
    place.removeAttribute("aria-busy");
    fill(place, children);
  });
  return place;
}

/** @param {string} line */
export function command(line) {
  const code = h("code", {}, line);
  const copy = async () => {
    getSelection()?.selectAllChildren(code);
    // There is no clipboard over plain HTTP from another host. The text is then left selected.
    await navigator.clipboard?.writeText(line).then(
      () => fill(button, "Copied"),
      () => {},
    );
  };
  const button = h("button", { onclick: copy }, "Copy");
  return h("div", { class: "command" }, code, button);
}

/**
 * The command that records the same program again, with more flags.
 * @param {Recording} recording
 * @param {string} flags
 */
export function recordAgain({ summary }, flags) {
  const isOwnRun = !summary.imported && summary.processes > 0 && summary.command.length < 200;
  return ["wavetap record", flags, "--", isOwnRun ? summary.command : "./your-program"].filter(Boolean).join(" ");
}

/**
 * What a tab shows when the recording has nothing for it.
 * @param {string} title
 * @param {string} explanation
 * @param {string} line
 */
export function empty(title, explanation, line) {
  return h("div", { class: "empty" }, h("h2", {}, title), h("p", {}, explanation), command(line));
}

/** @param {[label: string, value: Child, detail?: Child][]} figures */
export function tiles(figures) {
  const tile = (/** @type {typeof figures[0]} */ [label, value, detail]) =>
    h("div", {}, h("dt", {}, label), h("dd", {}, value, detail && h("small", {}, detail)));
  return h("dl", { class: "tiles" }, figures.map(tile));
}

/** @param {[label: string, value: Child][]} pairs those with no value are left out */
export function facts(pairs) {
  const known = pairs.filter(([, value]) => value);
  return h(
    "dl",
    { class: "facts" },
    known.map(([label, value]) => h("div", {}, h("dt", {}, label), h("dd", {}, value))),
  );
}

/**
 * @param {number | null} percent
 * @param {string} text
 */
export function meter(percent, text) {
  const width = `${Math.min(100, Math.max(0, percent ?? 0))}%`;
  return h("span", { class: "meter" }, h("span", {}, text), h("i", {}, h("b", { style: { width } })));
}

/**
 * @param {string} text
 * @param {string} tone
 */
export function badge(text, tone = "") {
  return h("span", { class: `badge ${tone}` }, text);
}

/** @param {{name: string, label?: string}} kernel */
export function kernelLink({ name, label = name }) {
  const swatch = h("i", { class: "swatch", style: { background: colourOf("kernels", label) } });
  return h("a", { href: link({ tab: "kernels", kernel: name }), title: name, class: "kernel" }, swatch, label);
}

/**
 * Finds a kernel's row from its name, or makes one up for a kernel that a report leaves out.
 * @param {Kernel[]} kernels
 * @returns {(name: string) => Partial<Kernel> & {name: string, label: string}}
 */
export function kernelFinder(kernels) {
  const byName = new Map(kernels.map((kernel) => [kernel.name, kernel]));
  return (name) => byName.get(name) ?? { name, label: name };
}

/**
 * Buttons of which one is pressed, above what it shows.
 * @param {[label: string, show: () => Child][]} choices
 * @param {number} first
 */
export function switcher(choices, first = 0) {
  const shown = h("div");
  const choose = (/** @type {number} */ chosen) => {
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", String(at === chosen)));
    fill(shown, choices[chosen]?.[1]());
  };
  const buttons = choices.map(([label], at) => h("button", { onclick: () => choose(at) }, label));
  choose(first);
  return [h("div", { class: "switcher" }, buttons), shown];
}
