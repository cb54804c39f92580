// GPU time by Python line, module, operator or range, as a flame graph and a table.

import { choose, link, param } from "./address.js";
import { ask, rowsIn } from "./ask.js";
import { colourOf } from "./colours.js";
import { fill, h } from "./dom.js";
import { estimateIf } from "./estimate.js";
import { count, percent, time } from "./format.js";
import { builtIn } from "./report.js";
import { figure, table } from "./table.js";
import { card, empty, kernelLink, later, meter, note, recordAgain, switcher, warnings } from "./widgets.js";

const LEVELS = { line: "Python line", module: "Module", operator: "Operator", range: "Range" };
/** Of the width. A narrower frame is not drawn until the user zooms in. */
const LEAST_SHARE = 0.002;

/**
 * @param {Cost} cost
 * @param {number} ns all or part of its time
 */
function timeOf({ margin_ns, total_ns }, ns = total_ns) {
  return estimateIf(margin_ns != null && ns > 0, time(ns), ns === total_ns ? margin_ns : null);
}

/**
 * The outermost frame is on top, and each is as wide as its GPU time. Kernels are the leaves.
 * @param {TreeNode} top
 * @param {(path: number[]) => void} zoom is given the way down from `top`
 */
function flameGraph(top, zoom) {
  /** @type {(cost: Cost, label: string, kind: Kind) => import("./dom.js").Attributes} */
  const look = ({ total_ns, margin_ns }, label, kind) => ({
    title: `${label}\n${margin_ns == null ? "" : "≈ "}${time(total_ns)}, ${percent((100 * total_ns) / top.total_ns)}`,
    style: { backgroundColor: colourOf(kind, label) },
    class: margin_ns == null ? "frame" : "frame estimated",
    tabindex: -1,
  });
  /** @type {(cost: Cost, parent: Cost, ...children: Child[]) => HTMLElement} */
  const column = (cost, parent, ...children) =>
    h("div", { style: { width: `${(100 * cost.total_ns) / parent.total_ns}%` } }, children);
  const isWide = (/** @type {Cost} */ { total_ns }) => total_ns > 0 && total_ns >= LEAST_SHARE * top.total_ns;

  /** @type {(node: TreeNode, path: number[]) => Child} */
  const frames = (node, path) => {
    const children = node.children.map(
      (child, at) => isWide(child) && column(child, node, frames(child, [...path, at])),
    );
    const kernels = node.kernels.filter(isWide).map((kernel) => {
      const href = link({ tab: "kernels", kernel: kernel.name });
      return column(kernel, node, h("a", { ...look(kernel, kernel.label, "kernels"), href }, kernel.label));
    });
    return [
      h("button", { ...look(node, node.name, "ranges"), onclick: () => zoom(path) }, node.name),
      h("div", { class: "callees" }, children, kernels),
    ];
  };
  return h("div", { class: "flame" }, frames(top, []));
}

/**
 * What is directly under a node.
 * @param {TreeNode} node
 * @param {(path: number[]) => void} zoom
 */
function partsTable(node, zoom) {
  const rows = [
    ...node.children.map((child, at) => ({
      ...child,
      cell: () => h("button", { class: "link", title: child.file, onclick: () => zoom([at]) }, child.name),
    })),
    ...node.kernels.map((kernel) => ({ ...kernel, own_ns: kernel.total_ns, cell: () => kernelLink(kernel) })),
  ];
  /** @type {(title: string, key: (row: typeof rows[0]) => number) => import("./table.js").Column<typeof rows[0]>} */
  const times = (title, key) => ({ title, key, cell: (row) => timeOf(row, key(row)) });
  const share = (/** @type {Cost} */ { total_ns }) => (100 * total_ns) / node.total_ns;
  return table(
    "parts",
    rows,
    [
      { title: "Name", style: "name", key: (row) => row.name, cell: (row) => row.cell() },
      {
        title: "Share",
        key: share,
        cell: (row) => meter(share(row), estimateIf(node.margin_ns != null, percent(share(row)))),
      },
      times("Total", (row) => row.total_ns),
      { ...times("Own", (row) => row.own_ns), hint: "The time of the kernels that it launched itself" },
      ...(node.backward_ns > 0 ? [times("Backward", (row) => row.backward_ns)] : []),
      figure("Launches", (row) => row.launches, count),
    ],
    { page: 25, sort: "-Total" },
  );
}

/**
 * @param {Tree} tree
 * @param {string} key the address's parameter that keeps the zoom
 */
function treeView({ root, covers, caveats }, key) {
  const view = h("div", { class: "pile" });
  /** @param {number[]} wanted */
  function show(wanted) {
    const nodes = [root];
    for (const at of wanted) nodes.push(...nodes[nodes.length - 1].children.slice(at, at + 1));
    const [top, path] = [nodes[nodes.length - 1], wanted.slice(0, nodes.length - 1)];
    const go = (/** @type {number[]} */ to) => {
      choose({ [key]: to.join(".") });
      show(to);
    };
    const zoom = (/** @type {number[]} */ down) => go([...path, ...down]);
    const outer = nodes
      .slice(0, -1)
      .map(({ name }, depth) => [h("button", { class: "link", onclick: () => go(path.slice(0, depth)) }, name), " › "]);
    fill(
      view,
      warnings(caveats),
      h("p", { class: "trail" }, outer, h("strong", {}, top.name), ": ", timeOf(top), ` on the GPU in ${covers}`),
      flameGraph(top, zoom),
      partsTable(top, zoom),
    );
  }
  show(param(key)?.split(".").map(Number) ?? []);
  return view;
}

/** @param {Visit} visit */
export async function showTree({ root, recording, signal }) {
  const hasRows = (/** @type {string} */ table) => rowsIn(recording, table) > 0;
  if (!hasRows("kernels") || !(hasRows("python_frames") || hasRows("range_stacks"))) {
    const why =
      "This tab adds up GPU time by the Python line, module, operator or range that launched it. No kernel of this run has one.";
    return fill(root, empty("No Python stacks or ranges", why, recordAgain(recording, "--operators")));
  }
  const options = () => ({ all_frames: param("all_frames") != null, whole: param("whole") != null });
  const usual = await ask("tree", options(), signal);
  const atFirst = JSON.stringify(options());

  /** @param {string} by */
  async function level(by) {
    const isAsked = by === usual.by && JSON.stringify(options()) === atFirst;
    const tree = isAsked ? usual : await ask("tree", { by, ...options() }, signal);
    // Each tree has its own zoom, since a path in one means nothing in another.
    return treeView(tree, ["zoom", by, ...Object.values(options()).map(Number)].join("."));
  }

  const levels = h("div", { class: "pile" });
  const show = () =>
    fill(
      levels,
      switcher(
        "level",
        Object.entries(LEVELS).map(([by, title]) => [by, title, () => later(level(by))]),
        usual.by,
      ),
    );
  /** @type {(key: string, label: string) => HTMLElement} */
  const option = (key, label) => {
    const onchange = (/** @type {Event & {target: HTMLInputElement}} */ { target }) => {
      choose({ [key]: target.checked ? 1 : null });
      show();
    };
    return h("label", {}, h("input", { type: "checkbox", checked: param(key) != null, onchange }), label);
  };
  show();
  const toggles = !builtIn && [
    option("all_frames", "Libraries' frames"),
    recording.summary.steady && option("whole", "The whole run"),
  ];
  fill(
    root,
    card([h("span", { class: "grow" }, "GPU time, by what launched it"), toggles], levels),
    note(
      "Click a frame to zoom in. What has under 0.02% of the time, or is over 150 levels deep, is left out; `wavetap tree --format json` has it all.",
    ),
  );
}
