// The part of view.py that needs a browser. Usage: node view.js WAVETAP RECORDING MOVES. Prints JSON.

import { spawn } from "node:child_process";
import { readFileSync, readdirSync } from "node:fs";
import { createInterface } from "node:readline";

import { launch } from "../tests/page/browser.js";

const [wavetap, recording, moves] = process.argv.slice(2);
/** Each sweep zooms in this many times by 3, from everything to microseconds, and out again. It pans between zooms. */
const ZOOMS_IN_SWEEP = 14;
const MOVES_BETWEEN_READINGS = 20;
const MS_A_TICK = 10;

/** @type {(pid: number, file: string) => string} */
const proc = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "utf8");

/** @type {(pid: number, file: string, field: string) => number} */
const megabytes = (pid, file, field) => (1024 * Number(proc(pid, file).match(`${field}:\\s+(\\d+)`)?.[1] ?? 0)) / 1e6;

/** @type {(pid: number) => number} */
const cpuMs = (pid) =>
  proc(pid, "stat")
    .split(" ")
    .slice(13, 15)
    .reduce((sum, ticks) => sum + MS_A_TICK * Number(ticks), 0);

/** @type {(pid: number) => number[]} */
function descendants(pid) {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (task) => proc(pid, `task/${task}/children`).match(/\d+/g) ?? [],
  );
  return children.map(Number).flatMap((child) => [child, ...descendants(child)]);
}

/**
 * The proportional set size of all of Chromium's processes, and of its largest renderer.
 * @returns {[number, number]}
 */
function chromiumMemory() {
  try {
    const all = descendants(process.pid).filter((pid) => /chrom/i.test(proc(pid, "comm")));
    const sizes = all.map((pid) => megabytes(pid, "smaps_rollup", "Pss"));
    const renderers = sizes.filter((_, at) => proc(all[at], "cmdline").includes("--type=renderer"));
    return [sizes.reduce((a, b) => a + b), Math.max(...renderers)];
  } catch (error) {
    // A thread or a process ended while they were being listed.
    if (["ENOENT", "ESRCH"].includes(error.code)) return chromiumMemory();
    throw error;
  }
}

/**
 * In the page: turns the wheel, and gives the time until the server's answer, and until that is drawn.
 * @param {{deltaX?: number, deltaY?: number, across: number}} turn
 * @returns {Promise<[number, number] | null>} null if the view was at its limit
 */
async function turnWheel({ across, ...deltas }) {
  const canvas = document.querySelector(".tracks canvas");
  const { left, width } = canvas.getBoundingClientRect();
  performance.clearResourceTimings();
  const start = performance.now();
  canvas.dispatchEvent(new WheelEvent("wheel", { ...deltas, clientX: left + across * width, cancelable: true }));
  if (canvas.ariaBusy !== "true") return null;
  await new Promise((resolve) => {
    const observer = new MutationObserver(() => canvas.ariaBusy === "false" && resolve(observer.disconnect()));
    observer.observe(canvas, { attributeFilter: ["aria-busy"] });
  });
  // A task after the frame comes once the canvas has been rendered.
  await new Promise((resolve) => setTimeout(resolve));
  const drawn = performance.now() - start;
  return [performance.getEntriesByType("resource").at(-1).responseEnd - start, drawn];
}

/** @type {(work: () => Promise<unknown>) => Promise<number>} */
async function seconds(work) {
  const start = performance.now();
  await work();
  return (performance.now() - start) / 1000;
}

const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
page.setDefaultTimeout(300_000);
/** @type {(selector: string) => Promise<unknown>} */
const settled = (selector) =>
  page.waitForFunction((own) => document.querySelector(own) && !document.querySelector("[aria-busy=true]"), selector);
await page.waitForTimeout(1000);
const found = { blank_mb: chromiumMemory()[0], browser_mb: 0, page_mb: 0, answered_ms: [], drawn_ms: [] };

const began = performance.now();
const server = spawn(wavetap, ["view", recording], { stdio: ["ignore", "pipe", "ignore"] });
try {
  const { value: url } = await createInterface(server.stdout)[Symbol.asyncIterator]().next();
  // Every rank is open, so lanes fill the window.
  const toggled = [1, 2, 3, 4, 5, 6, 7].map((rank) => `p${rank * 1e9 + 1}`).join(".");
  const asked = page.waitForRequest((request) => request.postDataJSON()?.ask === "slices");
  await page.goto(`${url}#tab=timeline&toggled=${toggled}`);
  await settled(".tracks canvas[aria-busy=false]");
  found.first_view_s = (performance.now() - began) / 1000;

  // It opens on a typical step, and the sweeps begin with everything.
  await page.keyboard.press("0");
  await settled(".tracks");
  found.lanes = (await asked).postDataJSON().lanes.length;
  // Playwright watches the network, which has the page keep a copy of every answer. It has no public switch.
  await page._connection.toImpl(page).delegate._mainFrameSession._client.send("Network.disable");

  const cpuBefore = cpuMs(server.pid);
  for (let move = 0; found.answered_ms.length < Number(moves); move++) {
    const across = (move * 0.618) % 1;
    const isGoingIn = Math.floor(move / (2 * ZOOMS_IN_SWEEP)) % 2 === 0;
    const turn = move % 2 ? { deltaX: 2400 * (across - 0.5) } : { deltaY: (isGoingIn ? -260 : 260) * Math.log2(3) };
    const times = await page.evaluate(turnWheel, { ...turn, across });
    if (times) [found.answered_ms, found.drawn_ms].forEach((list, at) => list.push(times[at]));
    if (move % MOVES_BETWEEN_READINGS > 0) continue;
    const [all, own] = chromiumMemory();
    [found.browser_mb, found.page_mb] = [Math.max(found.browser_mb, all), Math.max(found.page_mb, own)];
  }
  found.server_ms_a_move = (cpuMs(server.pid) - cpuBefore) / Number(moves);

  await page.keyboard.press("0");
  await settled(".tracks");
  found.statistics_s = await seconds(() => page.keyboard.press("m").then(() => settled(".panel table")));
  await page.fill("input", "AllReduce");
  found.search_s = await seconds(() => page.keyboard.press("Enter").then(() => settled(".panel .facts")));
  found.overview_s = await seconds(() => page.click("nav a").then(() => page.waitForSelector(".leads")));
  found.server_mb = megabytes(server.pid, "status", "VmHWM");
  console.log(JSON.stringify(found));
} finally {
  server.kill();
  await browser.close();
}
