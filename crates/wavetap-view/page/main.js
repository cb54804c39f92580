// The frame around the tabs: the header, the theme, and which tab the address names.

import * as address from "./address.js";
import { ask } from "./ask.js";
import { setLeadingKernels } from "./colours.js";
import { showCounters } from "./counters.js";
import { showDiff } from "./diff.js";
import { fill, h, isShortcut, takeFocus } from "./dom.js";
import { amount } from "./format.js";
import { helpDialog } from "./help.js";
import { showKernels } from "./kernels.js";
import { showMemory } from "./memory.js";
import { showOverview } from "./overview.js";
import { showRanks } from "./ranks.js";
import { builtIn } from "./report.js";
import { keepScroll } from "./scroll.js";
import { showSource } from "./source.js";
import { showSql } from "./sql.js";
import { themeButton } from "./theme.js";
import { showTimeline } from "./timeline.js";
import { showTree } from "./tree.js";
import { failure, isAbort, note, warnings } from "./widgets.js";

/** @type {[id: string, title: string, show: (visit: Visit) => void | Promise<void>][]} */
const TABS = [
  ["overview", "Overview", showOverview],
  ["timeline", "Timeline", showTimeline],
  ["ranks", "Ranks", showRanks],
  ["tree", "Tree", showTree],
  ["kernels", "Kernels", showKernels],
  ["source", "Source", showSource],
  ["counters", "Counters", showCounters],
  ["memory", "Memory", showMemory],
  ["diff", "Diff", showDiff],
  ["sql", "SQL", showSql],
];

/** The timeline and the editor fill the window, and a diff has both recordings' caveats. */
const WITHOUT_CAVEATS = ["timeline", "sql", "diff"];

/**
 * @param {Recording} recording
 * @param {HTMLElement} theme
 */
function start(recording, theme) {
  setLeadingKernels(recording.leading_kernels);
  const { ranks, missing_ranks } = recording.summary;
  /** @type {Record<string, boolean>} */
  const isAbsent = { sql: builtIn != null, ranks: ranks.length + missing_ranks.length < 2 };
  const tabs = TABS.filter(([id]) => !isAbsent[id]);
  let [visiting, shownId] = [new AbortController(), ""];

  /** @param {string} id */
  function open(id) {
    if (id !== shownId || address.param("kernel") != null) address.go(address.backTo(id));
  }

  async function show() {
    const params = address.read();
    const [id, title, showTab] = tabs.find(([id]) => id === params.get("tab")) ?? tabs[0];
    visiting.abort();
    [visiting, shownId] = [new AbortController(), id];
    links.forEach((link, at) => (link.ariaCurrent = tabs[at][0] === id ? "page" : null));
    document.title = `${title} · ${recording.title} · wavetap`;
    const root = h("main", { class: `tab-${id}`, tabindex: -1, "aria-busy": "true" });
    document.querySelector("main")?.replaceWith(root);
    takeFocus(root);
    const { signal } = visiting;
    try {
      await showTab({ root, recording, params, signal });
    } catch (error) {
      if (!isAbort(error)) fill(root, failure(error));
    }
    if (!WITHOUT_CAVEATS.includes(id)) {
      // What the figures are comes before them.
      const estimated = recording.summary.caveats.find(({ kind }) => kind === "estimated");
      const notesOf = (/** @type {boolean} */ isFirst) =>
        recording.notes
          .filter((line) => (estimated != null && line.endsWith(estimated.text)) === isFirst)
          .map((line) => note(line));
      root.prepend(warnings(recording.warnings) || "", ...notesOf(true));
      root.append(...notesOf(false));
    }
    if (id !== "timeline" && !signal.aborted) keepScroll(root, signal);
    root.removeAttribute("aria-busy");
  }

  const links = tabs.map(([id, title], at) => {
    const onclick = (/** @type {MouseEvent} */ event) => {
      if (event.ctrlKey || event.metaKey || event.shiftKey) return;
      event.preventDefault();
      open(id);
    };
    return h("a", { href: address.link({ tab: id }), title: at < 9 && `${title} (${at + 1})`, onclick }, title);
  });
  const help = helpDialog(recording.version);
  const header = h(
    "header",
    {},
    h("strong", {}, builtIn ? "wavetap report" : "wavetap"),
    h("nav", { "aria-label": "Tabs" }, links),
    h("span", { class: "subject", title: recording.title }, h("bdi", {}, recording.title)),
    recording.warnings.length > 0 &&
      h(
        "a",
        { id: "warned", href: address.link({ tab: "overview" }), title: recording.warnings.join("\n") },
        amount(recording.warnings.length, "warning"),
      ),
    theme,
    h("button", { onclick: () => help.showModal(), title: "Keys and mouse (?)" }, "Keys"),
  );
  fill(document.body, header, h("main"), help);

  addEventListener("hashchange", show);
  addEventListener("click", address.flush, { capture: true });
  addEventListener("click", address.follow);
  addEventListener("pagehide", address.flush);
  addEventListener("keydown", (event) => {
    if (!isShortcut(event)) return;
    const tab = /^[1-9]$/.test(event.key) && tabs[Number(event.key) - 1];
    const search = document.querySelector("input[type=search], textarea");
    if (tab) open(tab[0]);
    else if (event.key === "?") help.showModal();
    else if (event.key.toLowerCase() === "t") theme.click();
    else if (event.key === "/" && search instanceof HTMLElement) search.focus();
    else return;
    event.preventDefault();
  });
  return show();
}

const theme = themeButton();
ask("recording")
  .then((recording) => start(recording, theme))
  .catch((error) => fill(document.body, failure(error)));
