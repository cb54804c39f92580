// The timeline's search: it lights up the names that match, and steps through their events.

import { remember } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { amount } from "./format.js";
import { builtIn } from "./report.js";

/** @param {import("./timeline.js").Timeline} timeline */
export function searchBox(timeline) {
  const { scene, selection, scroller, visit } = timeline;
  let asking = new AbortController();

  async function lightUp() {
    asking.abort();
    asking = new AbortController();
    remember({ search: input.value });
    try {
      const found = input.value ? await ask("search", { text: input.value }, asking.signal) : null;
      const sets = Object.entries(found?.names ?? {}).map(([kind, names]) => [kind, new Set(names)]);
      scene.matches = found && Object.fromEntries(sets);
      fill(tally, found?.count != null && amount(found.count, "match", "matches"));
      timeline.update();
    } catch (error) {
      timeline.fail(error);
    }
  }

  /** @param {boolean} backwards */
  function step(backwards) {
    if (!input.value || builtIn) return;
    const { viewport, selected } = scene;
    const edge = backwards ? viewport.end + 1n : viewport.start - 1n;
    const search = { text: input.value, from: selected?.id ?? `kernels.0.${edge}`, backwards };
    void selection.select(async (signal) => (await ask("search", search, signal)).found, "zoom");
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter") step(event.shiftKey);
    if (event.key !== "Escape") return;
    // The first gives the keys back to the tracks, and leaves the matches lit.
    event.preventDefault();
    scroller.focus({ preventScroll: true });
  }

  const value = visit.params.get("search");
  const input = h("input", {
    type: "search",
    placeholder: "Search names ( / )",
    "aria-label": "Search names",
    value,
    oninput: lightUp,
    onkeydown,
  });
  const tally = h("span", { class: "tally", role: "status" });
  const steps = Object.entries({ "‹": "Previous match (Shift+Enter)", "›": "Next match (Enter)" }).map(
    ([text, title], at) => h("button", { title, "aria-label": title, onclick: () => step(at === 0) }, text),
  );
  scroller.addEventListener(
    "keydown",
    (event) => event.key === "Enter" && event.target === scroller && step(event.shiftKey),
  );
  return { elements: [input, !builtIn && steps, tally], restore: lightUp };
}
