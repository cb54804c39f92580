// Two ranks that were recorded with --light. crates/wavetap/tests/cli/view/page.rs records them, and runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { count, time } from "../../crates/wavetap-view/page/format.js";
import { cells, json, pageForTests, visit, wavetap } from "./browser.js";

const page = await pageForTests();
const { kernels, steady, ranks } = json("summary", "light");
const withInterval = (ns, margin_ns) => `≈ ${time(ns)} ± ${time(margin_ns)}`;
const areEstimates = (texts) => assert(texts.length > 0 && texts.every((text) => text.startsWith("≈ ")), String(texts));
wavetap("report", "light", "--baseline", "light", "-o", "light.html");

for (const subject of [["light", "--baseline", "light"], ["light.html"]]) {
  test(`${subject[0]} marks each time on the GPU as an estimate, gives its interval, and claims no more`, () =>
    visit(page, subject, async (user) => {
      await user.open();
      await user.shows("main > :first-child", "made with --light");
      await user.shows(".card h2 >> nth=0", `A steady step takes ${time(steady.step_ns)}`);
      areEstimates(await user.column("table", "Time"));
      areEstimates(await user.column(".card:has(h2:has-text('Kernels in a step')) table", "Time"));
      areEstimates(await user.column(".card:has(h2:text('Ranges')) table", "On device"));
      await user.shows(".tiles", "Sum of work≈ ", "In kernels≈ ", "960 launches");
      await user.shows(".stacks", "idle time not known");
      assert.doesNotMatch(await page.textContent("main"), /Longest waits|Idle between work/);

      await user.tab("Kernels");
      assert.deepEqual(
        await user.column("table", "Total"),
        kernels.map((row) => withInterval(row.total_ns, row.margin_ns)),
      );
      assert.deepEqual(
        await user.column("table", "Count"),
        kernels.map((row) => count(row.count)),
      );
      assert.deepEqual(
        await user.column("table", "Timed"),
        kernels.map((row) => count(row.timed)),
      );
      assert.doesNotMatch(await page.textContent("thead"), /p50|Most/);
      await user.go(() => page.click("td a.kernel"));
      await user.shows("main", `${kernels[0].timed} of them timed`, "Longest timed launch", "Stands for");

      await user.tab("Ranks");
      await page.click("th >> text=Rank");
      assert.deepEqual(
        await user.column("table", "Compute"),
        ranks.map((row) => withInterval(row.compute_ns, row.margin_ns)),
      );
      assert.doesNotMatch(await page.innerHTML("main"), /Idle|less collectives/);

      await user.tab("Tree");
      await user.shows(".flame", "job.py:");
      areEstimates(await user.column("table", "Total"));
      await user.tab("Diff");
      for (const list of await page.locator(".switcher button:not(:has-text('host'))").all()) {
        await list.click();
        areEstimates(await user.column("table", "After (B)"));
      }
    }));
}

test("the timeline keeps the timed sample apart from the launches, and adds neither up", () =>
  visit(page, ["light"], async (user) => {
    await user.open({ tab: "timeline" });
    await user.shows(".labels", "kernels, timed sample", "kernels, not timed");
    await user.shows(".toolbar", "an empty stretch is not idle time");
    await user.tells([800, (await user.placeOf("Steps", 0))[1]], "(typical)", "runs kernels for ≈ ");

    const [from, to] = cells("light", "SELECT min(start_ns), max(end_ns) + 1 FROM kernels");
    await user.open({ tab: "timeline", from, to });
    await user.shows(".switcher button >> nth=0", "Kernels: 960");
    assert.deepEqual(await user.column(".panel table", "Count"), ["640", "320"]);
    assert.deepEqual(await user.column(".panel table", "Time in the span"), ["–", "–"]);
  }));

test("kernels that were never timed are given no time, and the step is not called idle", () =>
  visit(page, ["untimed.db"], async (user) => {
    await user.open();
    await user.shows("main", "A steady step takes", "most kernels were never timed");
    assert.deepEqual(await user.column(".card:has(h2:has-text('Kernels in a step')) table", "Time"), ["–", "–"]);
    assert.doesNotMatch(await page.textContent("main"), /runs kernels/);
  }));
