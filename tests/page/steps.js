// The steady step, the advice and the ranks. crates/wavetap/tests/cli/view/page.rs makes some recordings, and runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { time } from "../../crates/wavetap-view/page/format.js";
import { cells, eventually, json, pageForTests, visit, wavetap } from "./browser.js";
import { training } from "./traces.js";

const page = await pageForTests();
const TRAINING = training("training.json");
const { steady, advice } = json("summary", TRAINING);
const steps = json("steps", TRAINING);
const typical = steps.find(({ role, duration_ns }) => role === "steady" && duration_ns === steady.median_ns);
wavetap("report", TRAINING, "-o", "training.html");

const partsOf = ({ busy_ns, idle }) => [
  `runs kernels${time(busy_ns)}`,
  ...idle.map(({ words, ns }) => words + time(ns)),
];
const selection = (user) => [user.params.from, user.params.to].map(Number);
const middleOfLongestGap = ({ start_ns, end_ns }) =>
  cells(
    TRAINING,
    `SELECT (start_ns + idle_from) / 2 FROM (
       SELECT start_ns, lag(end_ns) OVER (ORDER BY start_ns) AS idle_from FROM kernels
     ) WHERE idle_from >= ${start_ns} AND idle_from < ${end_ns} ORDER BY start_ns - idle_from DESC LIMIT 1`,
  )[0];

test("a click marks another step's gaps with their causes", () =>
  visit(page, [TRAINING], async (user) => {
    const other = steps.find((step) => step.role === "steady" && step !== typical);
    const { idle } = json("summary", TRAINING, "--steps", String(other.step)).steady;
    await user.open({ tab: "timeline", start: other.start_ns, span: other.duration_ns });
    const place = await user.placeOf("GPU idle", middleOfLongestGap(other));
    await user.tells(place, "Click to see why");
    await page.mouse.click(...place);
    await user.tells(place, `the GPU ${idle[0].words}`);
  }));

for (const subject of [TRAINING, "training.html"]) {
  test(`the overview of ${subject} leads with the steady step and the advice, which lead to their evidence`, () =>
    visit(page, [subject], async (user) => {
      await user.open();
      await user.shows(".card >> nth=0", `A steady step takes ${time(steady.step_ns)}`, ...partsOf(steady));
      await user.shows(".leads li >> nth=0", advice[0].title, advice[0].evidence, advice[0].remedy);
      assert.equal(await page.locator(".leads .estimate").count(), advice.length);
      assert.equal(await page.locator(".card >> nth=0").locator(".estimate").count(), 0);
      assert.equal(await page.locator(".steps rect").count(), steps.length);

      assert.equal(advice[0].id, "host_wait");
      for (const link of ["td >> text=waits for input", "text=Example → >> nth=0"]) {
        await user.go(() => page.click(link));
        assert.deepEqual(selection(user), advice[0].example_ns);
        await user.shows(".panel", advice[0].evidence);
        await user.go(() => page.goBack());
      }
      await user.go(() => page.click(".steps a >> nth=2"));
      assert.deepEqual(selection(user), [steps[2].start_ns, steps[2].end_ns]);
      await user.shows(".panel", "Step3 (");
    }));

  test(`the timeline of ${subject} opens on a typical step, and says why the GPU was idle in it`, () =>
    visit(page, [subject], async (user) => {
      const own = json("summary", TRAINING, "--steps", String(typical.step)).steady;
      await user.open({ tab: "timeline" });
      await user.zoomsTo(typical.start_ns, typical.end_ns);
      const place = await user.placeOf("Steps", typical.start_ns + 1_000_000);
      await user.tells(place, `Step ${typical.step} (typical)`, `${own.idle[0].words} for ${time(own.idle[0].ns)}`);
      await user.tells(await user.placeOf("GPU idle", middleOfLongestGap(typical)), `the GPU ${own.idle[0].words}`);
      await page.mouse.click(...place);
      await user.shows(".panel", ...partsOf(own));
      await eventually(() => assert(user.params.step));
      await user.reload();
      await user.shows(".panel", ...partsOf(own));

      await page.keyboard.press("0");
      await eventually(() => assert(Number(user.params.span) > 1e9));
      await user.tells(await user.placeOf("Advice", advice[0].example_ns[0]), "Example: ");
      await page.keyboard.press("h");
      await user.zoomsTo(typical.start_ns, typical.end_ns);
    }));
}

test("ranks are side by side, with the stragglers first, and each leads to its tracks and steps", () =>
  visit(page, ["troubled"], async (user) => {
    const { ranks, stragglers } = json("summary", "troubled");
    await user.open();
    await user.tab("Ranks");
    await user.shows(".tiles", "Ranks9on 3 hosts", "Missing3ranks 8, 9, 11");
    assert.deepEqual((await user.column("table", "Rank")).slice(0, 3), ["6 on node1", "1 on node0", "3 on node0"]);
    const states = [
      `straggler: +${time(stragglers[0].excess_ns)} idle`,
      `straggler: +${time(stragglers[1].excess_ns)} in compute`,
      "killed",
    ];
    assert.deepEqual((await user.column("table", "State")).slice(0, 3), states);
    await page.click("th >> text=Rank");
    assert.deepEqual(
      await user.column("table", "Compute"),
      ranks.map(({ compute_ns }) => time(compute_ns)),
    );

    const slow = page.locator(".rank-steps a:has(.excess)");
    const tips = await slow.allTextContents();
    assert(tips.length > 10 && tips.every((tip) => /^Rank 1, step \d+: 1.55 µs, \+47.6%/.test(tip)), String(tips));
    await user.go(() => slow.nth(7).click());
    await user.shows(".group[aria-expanded=true]", "Rank 1");
    await user.shows(".panel", "Step8 (steady)", "runs kernels1.50 µs", "waits in collectives500 ns");
  }));

test("a job of 70 ranks begins with one open, and any other is a click away", () =>
  visit(page, ["many"], async (user) => {
    await user.open({ tab: "timeline" });
    assert.equal(await page.locator(".group").count(), 70);
    assert.deepEqual(await page.locator(".group[aria-expanded=true]").allTextContents(), ["Rank 0"]);
    await user.tab("Ranks");
    await user.shows("main", "These are 32 of 70 ranks");
    await page.click(".more");
    await user.go(() => page.click("td >> text=64 on node16"));
    const { y } = await page.locator(".group[aria-expanded=true]", { hasText: "Rank 64" }).boundingBox();
    assert(y > 0 && y < 800);
  }));

test("one rank's pause and another's hang show in their own groups", () =>
  visit(page, ["interrupted"], async (user) => {
    await user.open();
    await user.shows(".leads", "2 launches never finished", "spin (running)");
    await user.go(() => page.click(".leads >> text=Timeline → >> nth=0"));
    await user.zoomsTo(0, 40_000);
    await user.tells(await user.placeOf("Unfinished", 20_000), "Never finished (running): spin on queue 7");
    await user.tells(await user.placeOf("Unfinished", 20_000, 1), "Never finished (queued): gemm");
    await user.tab("Ranks");
    await user.shows("tr:has-text('4 on node1')", "captured in part");
    await user.go(() => page.click("td >> text=4 on node1"));
    await page.keyboard.press("0");
    await user.zoomsTo(0, 40_000);
    await user.tells(await user.placeOf("Capture", 15_000), "Not recorded: paused");
    await user.tells(await user.placeOf("Capture", 30_000), "Window");
  }));
