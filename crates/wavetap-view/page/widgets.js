// Pieces that several tabs share.

import { choose, link, param } from "./address.js";
import { colourOf } from "./colours.js";
import { fill, h } from "./dom.js";
import { time } from "./format.js";
import { LeftOut } from "./report.js";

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
  const capitalised = text.charAt(0).toUpperCase() + text.slice(1);
  return error instanceof LeftOut ? note(capitalised) : h("p", { class: "failure", role: "alert" }, capitalised);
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
 * @param {Child} text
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

/** @param {string} background */
export const swatch = (background) => h("i", { class: "swatch", style: { background } });

/**
 * A bar whose parts are as wide as they are long.
 * @param {{ns: number, title: string, colour: string, href?: string, hasLabel?: boolean}[]} parts
 * @param {boolean} [isEstimate]
 */
export function stack(parts, isEstimate = false) {
  const whole = parts.reduce((sum, { ns }) => sum + ns, 0);
  const part = (/** @type {typeof parts[0]} */ { ns, title, colour, href, hasLabel }) =>
    ns > 0 &&
    h(
      "a",
      {
        href,
        tabindex: -1,
        title: `${title}: ${isEstimate ? "≈ " : ""}${time(ns)}`,
        style: { flexGrow: String(ns), backgroundColor: colour },
      },
      hasLabel && ns > whole / 16 && title,
    );
  return h("div", { class: isEstimate ? "stack estimated" : "stack" }, parts.map(part));
}

/** @param {[colour: string, meaning: string][]} keys */
export function legend(keys) {
  return h(
    "div",
    { class: "legend" },
    keys.map(([colour, meaning]) => h("span", {}, swatch(colour), meaning)),
  );
}

/** @param {{name: string, label?: string}} kernel */
export function kernelLink({ name, label = name }) {
  const href = link({ tab: "kernels", kernel: name });
  return h("a", { href, title: name, class: "kernel" }, swatch(colourOf("kernels", label)), label);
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
 * Buttons of which one is pressed, above what it shows. The address keeps which.
 * @param {string} name what tells it from the tab's others
 * @param {[id: string, label: string, show: () => Child][]} choices
 * @param {string} [first] an id
 */
export function switcher(name, choices, first) {
  const shown = h("div");
  const show = (/** @type {string | undefined} */ wanted) => {
    const chosen = choices.find(([id]) => id === wanted) ?? choices[0];
    buttons.forEach((button, at) => button.setAttribute("aria-pressed", String(choices[at] === chosen)));
    fill(shown, chosen?.[2]());
  };
  const press = (/** @type {string} */ id) => {
    choose({ [`show.${name}`]: id });
    show(id);
  };
  const buttons = choices.map(([id, label]) => h("button", { onclick: () => press(id) }, label));
  show(param(`show.${name}`) ?? first);
  return [h("div", { class: "switcher" }, buttons), shown];
}

/**
 * Contents that open under a title. The address keeps whether they are open.
 * @param {string} name what tells it from the tab's others
 * @param {Child} title
 * @param {() => Child} contents made when they are first shown
 */
export function disclosure(name, title, contents, isOpenAtFirst = false) {
  const [key, body] = [`open.${name}`, h("div", { class: "pile" })];
  let isOpen = Boolean(Number(param(key) ?? isOpenAtFirst));
  const make = () => isOpen && body.childElementCount === 0 && fill(body, contents());
  const ontoggle = () => {
    if (details.open === isOpen) return;
    isOpen = details.open;
    choose({ [key]: Number(isOpen) });
    make();
  };
  const details = h("details", { open: isOpen, ontoggle }, h("summary", {}, title), body);
  make();
  return details;
}
