// The list of keys and gestures.

import { h } from "./dom.js";
import { note } from "./widgets.js";

/** @type {[title: string, [keys: string, action: string][]][]} */
const SECTIONS = [
  [
    "Everywhere",
    [
      ["1, 2, …", "Go to a tab"],
      ["/", "Search, or filter"],
      ["T", "Light or dark"],
      ["Ctrl+Enter", "Run the SQL"],
    ],
  ],
  [
    "Timeline",
    [
      ["W S, or the wheel", "Zoom in and out"],
      ["A D, or drag", "Pan"],
      ["0", "Show everything"],
      ["H", "Show the typical step"],
      ["Click", "Select an event or a step"],
      ["← →", "Select the previous or next event of the lane"],
      ["↑ ↓", "Select in the lane above or below"],
      ["L", "Follow the arrow between a launch and its work"],
      ["F, or double-click", "Zoom to the selection"],
      ["Shift+drag, or drag the ruler", "Statistics for a span"],
      ["M", "Statistics for the selected event's span, or the view's"],
      ["Enter, Shift+Enter", "Next and previous match of the search"],
      ["Page Up, Page Down", "Scroll the tracks"],
      ["Esc", "Clear the selection"],
    ],
  ],
];

/** @param {string} version */
export function helpDialog(version) {
  const sections = SECTIONS.map(([title, keys]) => [
    h("h2", {}, title),
    h(
      "dl",
      {},
      keys.map(([key, action]) => [h("dt", {}, h("kbd", {}, key)), h("dd", {}, action)]),
    ),
  ]);
  const close = h("button", { onclick: () => dialog.close() }, "Close");
  /** @type {HTMLDialogElement} */
  const dialog = h(
    "dialog",
    { "aria-label": "Keys and mouse" },
    sections,
    h("footer", {}, note(`wavetap ${version}`), close),
  );
  return dialog;
}
