// The timeline tab: its elements, and the loop that keeps them up with the scene.

import { integer, remember } from "./address.js";
import { ask } from "./ask.js";
import { fill, h, takeFocus } from "./dom.js";
import { isLight } from "./estimate.js";
import { count, hasValues, time } from "./format.js";
import { listenToKeys } from "./keys.js";
import { labelsOf } from "./labels.js";
import { memoryGroup } from "./memory-rows.js";
import { Painter, blank } from "./paint.js";
import { listenToPointer } from "./pointer.js";
import { builtIn, reduced } from "./report.js";
import { activityOf, paintMap, paintRuler } from "./ruler.js";
import { STEP_ROOM, Scene } from "./scene.js";
import { Search } from "./search.js";
import { Selection } from "./selection.js";
import { fillStepRows } from "./step-rows.js";
import { empty, failure, isAbort, recordAgain } from "./widgets.js";

/** Events are merged to cells this many pixels wide. */
const CELL_PIXELS = 2;
/** What is fetched beyond each edge of the view, so that a pan has something to show at once. */
const SIDE_MARGIN = 0.08;
const VERTICAL_MARGIN_PIXELS = 60;
const QUICK_MS = 50;
const MAP_CELLS = 600;
const MAP_LANES = 8;

export class Timeline {
  canvas = h("canvas", { role: "img", "aria-label": "Tracks. Press ? for the keys" });
  ruler = h("canvas", { class: "ruler", title: "Drag to select a span" });
  map = h("canvas", { class: "map", title: "All of the recording. Drag to move the view" });
  labels = h("div", { class: "labels" });
  scroller = h("div", { class: "tracks", tabindex: 0, "aria-label": "Tracks" }, this.labels, this.canvas);
  status = h("span", { class: "note grow" });
  spanLabel = h("div", { class: "corner" });
  #frame = 0;
  #isFetching = false;
  #isQuick = false;
  #fetched = "";

  /** @param {Visit} visit */
  constructor(visit) {
    this.visit = visit;
    this.scene = new Scene(visit.recording, visit.params);
    this.selection = new Selection(this);
    this.search = new Search(this);
  }

  /** Call after any change to the scene. */
  update() {
    if (this.visit.signal.aborted) return;
    remember(this.scene.params);
    void this.#fetch();
    fillStepRows(this);
    // Drawing the old slices would only delay an answer that is about to come.
    if (!(this.#isFetching && this.#isQuick)) this.repaint();
  }

  repaint() {
    if (!this.#frame) this.#frame = requestAnimationFrame(() => this.#paint());
  }

  #paint() {
    const { scene, canvas, ruler, map } = this;
    this.#frame = 0;
    if (this.visit.signal.aborted) return;
    new Painter(canvas, scene).paint();
    paintRuler(blank(ruler), scene, ruler.clientHeight);
    paintMap(blank(map), scene, map.clientHeight);
    fill(this.spanLabel, `${time(scene.viewport.span)} in view`);
    canvas.ariaBusy = String(this.#isFetching);
  }

  /** One request is out at a time. If they are slow, the last answer is drawn meanwhile, moved and stretched. */
  async #fetch() {
    const { viewport } = this.scene;
    const lanes = this.scene.visibleLanes(VERTICAL_MARGIN_PIXELS).map(([number]) => number);
    const wanted = String([viewport.start, viewport.span, viewport.width, lanes]);
    if (this.#isFetching || wanted === this.#fetched) return;
    [this.#isFetching, this.#fetched, this.canvas.ariaBusy] = [true, wanted, "true"];
    const began = performance.now();
    const margin = BigInt(Math.round(viewport.span * SIDE_MARGIN));
    const span = { start: viewport.start - margin, end: viewport.end + margin };
    const pixels = Math.ceil((viewport.width * (1 + 2 * SIDE_MARGIN)) / CELL_PIXELS);
    try {
      const answer = await ask("slices", { span, pixels, lanes }, this.visit.signal);
      this.scene.drawn = {
        start: span.start,
        names: answer.names,
        lanes: new Map(lanes.map((lane, at) => [lane, answer.lanes[at]])),
      };
      this.status.querySelector(".failure")?.remove();
      this.search.markHits();
    } catch (error) {
      this.fail(error);
    }
    [this.#isFetching, this.#isQuick] = [false, performance.now() - began < QUICK_MS];
    this.repaint();
    this.update();
  }

  /** @param {unknown} error */
  fail(error) {
    if (!isAbort(error)) fill(this.status, failure(error));
  }

  async fetchActivity() {
    const { tracks } = this.visit.recording;
    const own =
      [
        tracks.filter(({ kind, variety }) => kind === "kernels" && variety !== "sampled"),
        tracks.filter(({ kind }) => !hasValues(kind)),
      ].find((some) => some.length > 0) ?? [];
    const lanes = own
      .sort((a, b) => b.count - a.count)
      .slice(0, MAP_LANES)
      .map((track) => track.lanes[0].number);
    const span = this.scene.viewport.extent;
    const answer = await ask("slices", { span, pixels: MAP_CELLS, lanes }, this.visit.signal);
    this.scene.activity = activityOf(answer.lanes, Number(span.end - span.start), MAP_CELLS);
    this.update();
  }

  async fetchMemory() {
    const group = await memoryGroup(this.visit.recording);
    if (!group || this.visit.signal.aborted) return;
    this.scene.addGroup(group);
    this.showLabels();
    this.measure();
  }

  /** Takes the sizes and the scroll from the page. */
  measure() {
    const { scene, scroller, canvas } = this;
    canvas.style.height = `${scroller.clientHeight}px`;
    for (const above of [this.ruler, this.map]) above.style.width = `${canvas.clientWidth}px`;
    [scene.viewport.width, scene.height, scene.scrollTop] = [
      Math.max(1, canvas.clientWidth),
      scroller.clientHeight,
      scroller.scrollTop,
    ];
    this.labels.classList.toggle("stuck", scene.stuckHeight > 0);
    this.update();
  }

  /**
   * Opens or closes a group, or pins or frees a row.
   * @param {Set<string>} set
   * @param {string} key
   */
  flip(set, key) {
    const pressed = this.labels.contains(document.activeElement) && document.activeElement?.id;
    this.scene.flip(set, key);
    this.showLabels();
    if (pressed) document.getElementById(pressed)?.focus({ preventScroll: true });
    this.measure();
  }

  showLabels() {
    fill(this.labels, labelsOf(this.scene, this.flip.bind(this)));
  }

  /**
   * Opens a lane's group, and scrolls to it.
   * @param {number} number
   */
  revealLane(number) {
    const { scene, scroller } = this;
    const hasLane = (/** @type {import("./rows.js").Row} */ { track }) =>
      track?.lanes.some((lane) => lane.number === number);
    const group = scene.groups.find(({ rows }) => rows.some(hasLane));
    const row = group?.rows.find(hasLane);
    if (row && !scene.layout.lanes.has(number) && scene.toggled.has(row.key)) this.flip(scene.toggled, row.key);
    if (group && !scene.layout.lanes.has(number)) this.flip(scene.toggled, group.key);
    const lane = scene.layout.lanes.get(number);
    if (lane && !scene.isStuck(lane)) {
      const [top, { stuckHeight, height }] = [scene.y(lane), scene];
      if (top < stuckHeight || top + lane.height > height) {
        scroller.scrollTop = lane.top - stuckHeight - (height - stuckHeight) / 3;
      }
    }
    this.measure();
  }

  /**
   * Opens a process's group, and scrolls to it.
   * @param {string} process
   */
  revealProcess(process) {
    const header = () => this.scene.layout.headers.find(({ group }) => group.key === `p${process}`);
    if (header()?.isOpen === false) this.flip(this.scene.toggled, `p${process}`);
    this.scroller.scrollTop = (header()?.top ?? 0) - this.scene.stuckHeight;
    this.measure();
  }

  showTypicalStep() {
    const { typicalStep } = this.scene;
    if (typicalStep) this.move((view) => view.show(typicalStep, STEP_ROOM));
  }

  /** @param {(viewport: Scene["viewport"]) => void} change */
  move(change) {
    change(this.scene.viewport);
    this.update();
  }
}

/** @param {Recording} recording */
function reduction({ tracks, argument }) {
  const lanes = tracks.reduce((sum, track) => sum + track.lanes.length, 0);
  const ways = [
    reduced?.cell_ns != null && `events within ${time(reduced.cell_ns)} may be merged`,
    builtIn && lanes < builtIn.lane_count && `${count(lanes)} of ${count(builtIn.lane_count)} lanes are kept`,
  ].filter(Boolean);
  return ways.length > 0 && `Reduced: ${ways.join(", and ")}. \`wavetap view ${argument}\` has it all.`;
}

/** @param {Visit} visit */
export async function showTimeline(visit) {
  const { root, recording, params, signal } = visit;
  const timeline = new Timeline(visit);
  const { scene, scroller, selection, search } = timeline;
  if (scene.groups.length === 0) {
    return fill(
      root,
      empty("No events", "Record a program that uses CUDA, HIP, OpenCL, NVTX or ROCTx.", recordAgain(recording, "")),
    );
  }
  /** @type {(text: string, title: string, change: (viewport: Scene["viewport"]) => void) => HTMLElement} */
  const button = (text, title, change) =>
    h("button", { title, "aria-label": title, onclick: () => timeline.move(change) }, text);
  const zoom = [
    button("−", "Zoom out (S)", (view) => view.zoom(2)),
    button("+", "Zoom in (W)", (view) => view.zoom(0.5)),
    scene.typicalStep && button("Step", "Show the typical step (H)", () => timeline.showTypicalStep()),
    button("All", "Show everything (0)", (view) => view.showAll()),
  ];
  fill(
    timeline.status,
    reduction(recording) ||
      (isLight(recording.summary) &&
        "Only a sample of the launches was timed, so an empty stretch is not idle time.") ||
      "WASD, wheel and drag to move. Click an event. Shift+drag for a span's statistics.",
  );
  fill(
    root,
    h("div", { class: "toolbar" }, search.elements, timeline.status, zoom),
    h("div", { class: "axes" }, timeline.spanLabel, timeline.map, timeline.ruler),
    scroller,
    selection.panel.element,
  );
  timeline.showLabels();
  const [event, hasView, revealed] = [params.get("event"), params.has("start"), params.get("reveal")];
  // The panel takes room from the tracks, which can then scroll further.
  if (event || scene.marked) selection.panel.show(null);
  scroller.scrollTop = Number(integer(params, "scroll") ?? 0);
  timeline.measure();
  if (revealed) timeline.revealProcess(revealed);
  remember({ reveal: null });
  takeFocus(scroller);

  const resizes = new ResizeObserver(() => timeline.measure());
  resizes.observe(scroller);
  signal.addEventListener("abort", () => resizes.disconnect());
  scroller.addEventListener("scroll", () => timeline.measure());
  addEventListener("themechange", () => timeline.update(), { signal });
  listenToKeys(timeline, listenToPointer(timeline));

  if (scene.marked) selection.showSpan(params.get("step"));
  const restored = event && selection.select(event, hasView ? "stay" : "zoom");
  timeline.fetchMemory().catch((error) => timeline.fail(error));
  await Promise.all([restored, search.lightUp(), timeline.fetchActivity().catch((error) => timeline.fail(error))]);
}
