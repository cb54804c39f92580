// Opens recordings in headless Chromium, for these tests and for bench/view.js.

import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import { after } from "node:test";

import { chromium } from "playwright-core";

const FLAGS = [
  "--disable-gpu",
  "--disable-quic",
  "--no-first-run",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
];
const PATIENCE_MS = Number(process.env.PATIENCE_MS ?? 120_000);

export function launch() {
  const executablePath =
    process.env.CHROMIUM ?? execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  return chromium.launch({ executablePath, args: FLAGS });
}

/** A window for one file's tests. */
export async function pageForTests() {
  const browser = await launch();
  after(() => browser.close());
  return browser.newPage({ viewport: { width: 1300, height: 800 } });
}

export const wavetap = (...words) => execFileSync(process.env.WAVETAP, words, { encoding: "utf8", stdio: "pipe" });

export const json = (...words) => JSON.parse(wavetap(...words, "--format", "json"));

/** A query's cells as text, which keeps every digit. */
export const cells = (recording, sql) =>
  wavetap("query", "--format", "csv", recording, sql).trim().split("\n").slice(1).join(",").split(",");

/** Waits until a condition holds, and fails with its last complaint. */
export async function eventually(check) {
  for (const deadline = Date.now() + PATIENCE_MS; ; await new Promise((resolve) => setTimeout(resolve, 25))) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

class Visitor {
  constructor(page, url) {
    Object.assign(this, { page, url });
  }

  /** Loads the page afresh. */
  async open(params = {}) {
    await this.page.goto("about:blank");
    await this.page.goto(`${this.url}#${new URLSearchParams(params)}`);
    await this.settled();
  }

  async settled() {
    await this.page.evaluate(() => new Promise(requestAnimationFrame));
    await this.page.waitForFunction(
      () => document.querySelector("main") && !document.querySelector("[aria-busy=true]"),
    );
  }

  /** Follows a link, or goes back, and waits for what that shows. */
  async go(act) {
    const main = await this.page.$("main");
    await act();
    await this.page.waitForFunction((left) => !left.isConnected, main);
    await this.settled();
  }

  async reload() {
    await this.page.reload();
    await this.settled();
  }

  async tab(title) {
    await this.page.click(`nav >> text=${title}`);
    await this.page.waitForSelector(`main.tab-${title.toLowerCase()}`);
    await this.settled();
  }

  get params() {
    return Object.fromEntries(new URLSearchParams(new URL(this.page.url()).hash.slice(1)));
  }

  /** The cells of a table under one of its titles. */
  column(table, title) {
    return this.page
      .locator(table)
      .first()
      .evaluate((table, title) => {
        const at = [...table.querySelectorAll("th")].findIndex((header) => header.textContent === title);
        return [...table.querySelectorAll("tbody tr")].map((row) => row.children[at].textContent);
      }, title);
  }

  /** Waits until the timeline shows this span, and little more. */
  zoomsTo(start, end) {
    return eventually(() => {
      const [from, span, length] = [BigInt(this.params.start), BigInt(this.params.span), BigInt(end) - BigInt(start)];
      assert(from <= start && end <= from + span && span <= 4n * length, `${span} ns from ${from}`);
    });
  }

  /** Waits until the tip over a place has these phrases. It changes only when the pointer moves. */
  tells([x, y], ...phrases) {
    return eventually(async () => {
      await this.page.mouse.move(x, y + 1);
      await this.page.mouse.move(x, y);
      const text = await this.page.textContent(".tip");
      for (const phrase of phrases) assert(text.includes(phrase), `no ${phrase} in ${text}`);
    });
  }

  shows(selector, ...phrases) {
    return eventually(async () => {
      const text = (await this.page.locator(selector).allTextContents()).join("\n");
      for (const phrase of phrases)
        assert(text.includes(phrase), `no ${phrase} in ${selector}: ${text.slice(0, 2000)}`);
    });
  }

  /** Where on the screen a time is, in a lane of the first track whose label has `label`. */
  async placeOf(label, time, lane = 0) {
    const { start, span } = await eventually(() => (assert(this.params.span), this.params));
    const row = await this.page.locator(".row", { hasText: label }).first().boundingBox();
    const canvas = await this.page.locator(".tracks canvas").boundingBox();
    return [canvas.x + (Number(BigInt(time) - BigInt(start)) * canvas.width) / Number(span), row.y + 12 + 18 * lane];
  }

  /** The tracks' pixels in a box of the screen, as `#rrggbb`. */
  pixels([x, y], width, height) {
    return this.page.locator(".tracks canvas").evaluate(
      (canvas, [x, y, width, height]) => {
        const { left, top } = canvas.getBoundingClientRect();
        const { data } = canvas.getContext("2d").getImageData(x - left, y - top, width, height);
        const hex = (at) => [0, 1, 2].map((channel) => data[4 * at + channel].toString(16).padStart(2, "0")).join("");
        return Array.from({ length: data.length / 4 }, (_, at) => `#${hex(at)}`);
      },
      [x, y, width, height],
    );
  }

  /** How many colours the tracks have in a square around a place. */
  async coloursAround([x, y], radius) {
    return new Set(await this.pixels([x - radius, y - radius], 2 * radius, 2 * radius)).size;
  }

  /** One of the style sheet's colours. */
  colour(name) {
    return this.page.evaluate((name) => getComputedStyle(document.body).getPropertyValue(`--${name}`), name);
  }
}

/** Runs `work` on `wavetap view WORDS`, or on a report. Any error in the page, or request for another place, fails. */
export async function visit(page, words, work) {
  const isReport = words[0].endsWith(".html");
  const server = isReport
    ? null
    : spawn(process.env.WAVETAP, ["view", ...words], { stdio: ["ignore", "pipe", "ignore"] });
  const problems = [];
  try {
    const lines = server && createInterface(server.stdout)[Symbol.asyncIterator]();
    const url = isReport ? `file://${process.cwd()}/${words[0]}` : (await lines.next()).value;
    page.setDefaultTimeout(PATIENCE_MS);
    page.on("pageerror", (error) => problems.push(error.stack));
    page.on("dialog", (dialog) => problems.push(dialog.message()));
    page.on("console", (message) => /Content Security Policy/.test(message.text()) && problems.push(message.text()));
    page.on(
      "request",
      (request) => request.url().startsWith(url) || request.url().startsWith("data:") || problems.push(request.url()),
    );
    await work(new Visitor(page, url), page);
    assert.deepEqual(problems, []);
  } finally {
    for (const event of ["pageerror", "dialog", "console", "request"]) page.removeAllListeners(event);
    // The next visit has the same window, and would be blamed for this page's late requests and errors.
    await page.goto("about:blank").finally(() => server?.kill());
  }
}
