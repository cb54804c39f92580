// Selecting and searching on the timeline. crates/wavetap/tests/cli/view/page.rs makes some recordings, and runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { cells, eventually, pageForTests, visit, wavetap } from "./browser.js";
import { FILL, crowded, training } from "./traces.js";

const page = await pageForTests();
const [TRAINING, CROWDED] = [training("training.json"), crowded("crowded.json")];
const CROWDED_VIEW = { tab: "timeline", start: 900_000, span: 2_200_000 };

test("a click selects the counter sample under it, whose value has its unit", () =>
  visit(page, ["sampled"], async (user) => {
    await user.open({ tab: "timeline" });
    for (let at = 0; at < 20; at++) {
      await page.mouse.click(...(await user.placeOf("power", 1000 * at + 500)));
      await user.shows(".panel", `Value${100 + at} W`);
    }
    await page.mouse.click(...(await user.placeOf("dram_read_bytes", 500)));
    await user.shows(".panel", "Value2.00 GB/s (2.00 kB in this sample)");
  }));

test("search and the filter find a kernel by the short name that the page shows", () =>
  visit(page, [TRAINING], async (user) => {
    await user.open({ tab: "kernels" });
    const shown = await page.textContent(`td a[title="${FILL}"]`);
    assert(!FILL.includes(shown));
    await page.fill("input", shown);
    assert.deepEqual(await user.column("table", "Kernel"), [shown]);
    await user.tab("Timeline");
    await page.fill("input", shown);
    await user.shows(".tally", "12 matches");
  }));

test("the overview's links match whole names, and the tally says which match is selected", () =>
  visit(page, [TRAINING], async (user) => {
    const tallies = (text) => eventually(async () => assert.equal(await page.textContent(".tally"), text));
    await user.open();
    await user.go(() => page.click('td a[title="cudaLaunch"]'));
    await tallies("12 matches");
    for (const [key, place] of [
      ["Enter", 1],
      ["Enter", 2],
      ["Shift+Enter", 1],
      ["Shift+Enter", 12],
    ]) {
      await page.keyboard.press(key);
      await tallies(`${place} of 12 matches`);
    }
    await eventually(() =>
      assert(
        user.params.event.endsWith(cells(TRAINING, "SELECT max(start_ns) FROM api_calls WHERE name = 'cudaLaunch'")),
      ),
    );
    await user.reload();
    await tallies("12 of 12 matches");
    await page.fill("input", "cudaLaunch");
    await tallies("498 of 540 matches");
  }));

test("matches show when they are merged with longer events, in the viewer and the report", async () => {
  const starts = cells(TRAINING, "SELECT start_ns FROM kernels WHERE name LIKE '%Fill%' ORDER BY 1").map(BigInt);
  wavetap("report", TRAINING, "-o", "training.html");
  for (const subject of [TRAINING, "training.html"]) {
    await visit(page, [subject], async (user) => {
      await user.open({ tab: "timeline", search: "FillFunctor" });
      const accent = await user.colour("accent");
      const isMarked = async (time) => {
        const [x, y] = await user.placeOf("kernels", time);
        return (await user.pixels([x - 1, y], 3, 1)).includes(accent);
      };
      await eventually(async () => assert(await isMarked(starts[0])));
      for (const start of starts) assert(await isMarked(start));
      assert(!(await isMarked((starts[4] + starts[5]) / 2n)));
    });
  }
});

test("a pinned track stays in sight, and can be clicked, when the others scroll", () =>
  visit(page, [CROWDED], async (user) => {
    await user.open(CROWDED_VIEW);
    await user.shows(".labels", "Device 0 queue", "Device 1 queue");
    await page.locator(".row", { hasText: "Device 1 queue" }).locator(".pin").click();
    const place = await user.placeOf("Device 1 queue", 1_500_000);
    await page.locator(".tracks").evaluate((tracks) => tracks.scrollTo(0, 600));
    await eventually(() => assert.equal(user.params.scroll, "600"));
    assert.deepEqual(await user.placeOf("Device 1 queue", 1_500_000), place);
    await page.mouse.click(...place);
    await user.shows(".panel", "peer", "Device1");
  }));

test("a graph launch outlines all of its kernels, with one arrow for each queue", () =>
  visit(page, [CROWDED], async (user) => {
    await user.open(CROWDED_VIEW);
    await page.mouse.click(...(await user.placeOf("API calls", 1_025_000)));
    await user.shows(".panel", "cudaGraphLaunch", "and 290 others");
    const ink = await user.colour("text");
    const inked = async ([x, y], width, height) =>
      (await user.pixels([x, y], width, height)).filter((pixel) => pixel === ink).length;
    const [[lastX, y], [middleX]] = [
      await user.placeOf("Device 0 queue", 2_590_000),
      await user.placeOf("Device 0 queue", 2_000_000),
    ];
    await eventually(async () => assert((await inked([lastX - 5, y - 12], 5, 24)) > 0, "the last is outlined"));
    assert.equal(await inked([middleX - 100, y - 5], 200, 10), 0, "no arrow covers the kernels");
  }));

test("a double click zooms, even where its first click opens the panel", () =>
  visit(page, [CROWDED], async (user) => {
    await user.open({ tab: "timeline", start: 0, span: 4_000_000 });
    const [x] = await user.placeOf("API calls", 2_000_000);
    const lowest = await page.locator(".row").evaluateAll((rows) => {
      const tops = rows.map((row) => row.getBoundingClientRect().top);
      return tops.findLast((top) => top < innerHeight - 40) + 12;
    });
    await page.mouse.move(x, lowest);
    await page.mouse.down();
    await page.mouse.up();
    await user.shows(".panel h2", "task_");
    const selected = await page.textContent(".panel h2");
    assert((await page.locator(".panel").boundingBox()).y < lowest);
    await page.mouse.down({ clickCount: 2 });
    await page.mouse.up({ clickCount: 2 });
    await eventually(() => assert.deepEqual([user.params.start, user.params.span], ["500000", "3000000"]));
    assert.equal(await page.textContent(".panel h2"), selected);
  }));

test("the panel can be resized with the mouse and the keys, and keeps its height", () =>
  visit(page, [CROWDED], async (user) => {
    const height = async () => (await page.locator(".panel").boundingBox()).height;
    await user.open({ ...CROWDED_VIEW, from: 1_000_000, to: 2_000_000 });
    const [before, edge] = [await height(), await page.locator(".edge").boundingBox()];
    await page.mouse.move(600, edge.y + 4);
    await page.mouse.down();
    await page.mouse.move(600, edge.y + 4 - 150);
    await page.mouse.up();
    assert.equal(await height(), before + 150);
    await page.locator(".edge").press("ArrowDown");
    await user.reload();
    assert.equal(await height(), before + 110);
  }));

test("capital letters work as keys too", () =>
  visit(page, [CROWDED], async (user) => {
    await user.open(CROWDED_VIEW);
    await page.mouse.click(...(await user.placeOf("Device 1 queue", 1_500_000)));
    await user.shows(".panel h2", "peer");
    await page.keyboard.press("Shift+L");
    await user.shows(".panel h2", "cudaGraphLaunch");
    await page.keyboard.press("Shift+F");
    await user.zoomsTo(1_000_000, 1_050_000);
  }));

test("work that was not timed is never said to take 0 ns", () =>
  visit(page, ["untimed"], async (user) => {
    const claimsNoTime = async () =>
      assert.doesNotMatch(await page.innerText("main"), /(?<![\d,.]|Wall time\n)(0 ns|0\.0%)/);
    await user.open({ tab: "timeline" });
    for (const [track, time] of [
      ["kernels, not timed", 2000],
      ["copies, not timed", 5000],
    ]) {
      const place = await user.placeOf(track, time);
      await user.tells(place, "launched here, not timed");
      await page.mouse.click(...place);
      await user.shows(".panel", "Durationnot timed", `Correlation${time / 1000}`);
      await claimsNoTime();
    }
    await page.keyboard.press("Escape");
    await page.keyboard.press("m");
    await user.shows(".panel", "Kernels: 5", "quiet");
    await claimsNoTime();
    for (const params of [{}, { tab: "kernels" }, { tab: "kernels", kernel: "quiet" }]) {
      await user.open(params);
      await user.shows("main", "quiet");
      await claimsNoTime();
    }
    await user.open({ tab: "sql" });
    await page.click("text=Run");
    await user.shows("tbody", "quiet5null");
  }));

test("a graph that was timed whole has a track, and leads to its launch", () =>
  visit(page, ["untimed"], async (user) => {
    await user.open({ tab: "timeline" });
    await page.mouse.click(...(await user.placeOf("graphs", 500)));
    await user.shows(".panel", "graph 3", "Duration700 ns", "Launched bylaunch");
  }));
