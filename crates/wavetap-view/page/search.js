// The timeline's search: it lights up the names that match, marks where they are, and steps through their events.

import { remember } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { KIND_TITLES, amount, count } from "./format.js";
import { builtIn } from "./report.js";

/** Finding rare matches reads every event in view, so it waits for the view to rest. */
const REST_MS = 80;

export class Search {
  #tally = h("span", { class: "tally", role: "status" });
  /** @type {number | null} */
  #count = null;
  /** @type {Map<string, number | null>} The places among the matches that are known, by event. */
  #places = new Map();
  /** @type {Record<string, AbortController>} */
  #asking = {};
  #timer = 0;

  /** @param {import("./timeline.js").Timeline} timeline */
  constructor(timeline) {
    const { visit, scroller } = timeline;
    this.timeline = timeline;
    this.scene = timeline.scene;
    const kind = visit.params.get("kind") ?? "";
    /** A link may ask for one table's events. Typing asks for all again. */
    this.kind = Object.hasOwn(KIND_TITLES, kind) ? kind : null;
    this.input = h("input", {
      type: "search",
      placeholder: "Search names ( / )",
      title: 'Part of a name, or a "whole name" in quotes',
      "aria-label": "Search names",
      value: visit.params.get("search"),
      oninput: () => {
        this.kind = null;
        void this.lightUp();
      },
      onkeydown: (event) => this.#onKeyDown(event),
    });
    scroller.addEventListener(
      "keydown",
      (event) => event.key === "Enter" && event.target === scroller && this.#step(event.shiftKey),
    );
    visit.signal.addEventListener("abort", () => this.#stopAsking());
  }

  get elements() {
    const steps = Object.entries({ "‹": "Previous match (Shift+Enter)", "›": "Next match (Enter)" }).map(
      ([text, title], at) => h("button", { title, "aria-label": title, onclick: () => this.#step(at === 0) }, text),
    );
    return [this.input, !builtIn && steps, this.#tally];
  }

  get #wanted() {
    return { text: this.input.value, kind: this.kind };
  }

  #stopAsking() {
    clearTimeout(this.#timer);
    Object.values(this.#asking).forEach((asking) => asking.abort());
  }

  /**
   * A new question takes the place of the last of its sort.
   * @template {"matches" | "hits" | "place"} Q
   * @param {Q} question
   * @param {Record<string, unknown>} details
   * @param {(answer: Answers[Q]) => void} use
   */
  #ask(question, details, use) {
    this.#asking[question]?.abort();
    const { signal } = (this.#asking[question] = new AbortController());
    return ask(question, { ...this.#wanted, ...details }, signal).then(
      (answer) => signal.aborted || use(answer),
      (error) => this.timeline.fail(error),
    );
  }

  async lightUp() {
    const { scene } = this;
    this.#stopAsking();
    this.#places.clear();
    remember({ search: this.input.value, kind: this.kind });
    /** @param {Matches | null} found */
    const use = (found) => {
      const sets = Object.entries(found?.names ?? {}).map(([kind, names]) => [kind, new Set(names)]);
      [scene.matches, scene.hits, this.#count] = [found && Object.fromEntries(sets), null, found?.count ?? null];
      this.showTally();
      this.markHits();
      this.timeline.update();
    };
    if (this.input.value) await this.#ask("matches", {}, use);
    else use(null);
  }

  /** Call when other slices have been drawn. */
  markHits() {
    const { scene } = this;
    clearTimeout(this.#timer);
    this.#asking.hits?.abort();
    if (!scene.matches) return;
    this.#timer = setTimeout(() => {
      const { start, end, span, width } = scene.viewport;
      const lanes = [...scene.drawn.lanes.keys()];
      void this.#ask("hits", { span: { start, end }, cells: width, lanes }, (cells) => {
        scene.hits = { start, cellNs: span / width, lanes: new Map(lanes.map((lane, at) => [lane, cells[at]])) };
        this.timeline.repaint();
      });
    }, REST_MS);
  }

  /** Says how many events match and, if one of them is selected, which. */
  showTally() {
    const id = this.scene.selected?.id;
    const place = id && this.#places.get(id);
    const total = this.#count;
    fill(this.#tally, total != null && (place ? `${count(place)} of ` : "") + amount(total, "match", "matches"));
    if (!total || !id || this.#places.has(id)) return;
    void this.#ask("place", { id }, (found) => {
      this.#places.set(id, found);
      this.showTally();
    });
  }

  /** @param {boolean} backwards */
  #step(backwards) {
    if (!this.input.value || builtIn) return;
    const { viewport, selected } = this.scene;
    const edge = backwards ? viewport.end + 1n : viewport.start - 1n;
    const from = selected?.id ?? `kernels.0.${edge}`;
    const next = async (/** @type {AbortSignal} */ signal) => {
      const id = await ask("search", { ...this.#wanted, from, backwards }, signal);
      // Counting the matches before it would read all of their lanes again.
      const [place, total] = [this.#places.get(from), this.#count];
      if (id && place && total) this.#places.set(id, ((place - 1 + (backwards ? total - 1 : 1)) % total) + 1);
      return id;
    };
    void this.timeline.selection.select(next, "zoom");
  }

  /** @param {KeyboardEvent} event */
  #onKeyDown(event) {
    if (event.key === "Enter") this.#step(event.shiftKey);
    if (event.key !== "Escape") return;
    // The first gives the keys back to the tracks, and leaves the matches lit.
    event.preventDefault();
    this.timeline.scroller.focus({ preventScroll: true });
  }
}
