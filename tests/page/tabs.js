// The other tabs, and the report. crates/wavetap/tests/cli/view/page.rs makes the recordings, and runs this.

import assert from "node:assert/strict";
import { statSync } from "node:fs";
import { test } from "node:test";

import { cells, eventually, pageForTests, visit, wavetap } from "./browser.js";

const page = await pageForTests();

test("memory findings are on their source lines, above a heatmap", () =>
  visit(page, ["accesses"], async (user) => {
    const [used, needed] = cells(
      "accesses",
      "SELECT sum(used), sum(needed) FROM memory_sites WHERE kernel = 'strided' AND kind = 'load'",
    );
    await user.open({ tab: "memory" });
    await user.shows(".line.bad:has-text('// strided') + .annotation", `${used} sectors where ${needed} would do`);
    await page
      .locator(".card", { hasText: "// strided" })
      .locator("h2 a.kernel", { hasText: /^strided$/ })
      .click();
    await user.shows(".tab-kernels .listing", "in[I * 8]");
    assert(
      (await page.locator(".heatmap rect.loads").count()) > 0 &&
        (await page.locator(".heatmap rect.stores").count()) > 0,
    );
  }));

test("a device that ranks share goes by those ranks, and never by its hash", () =>
  visit(page, ["ranks"], async (user) => {
    const [hash] = cells("ranks", "SELECT DISTINCT device FROM kernels");
    const namesItsRanks = async () => {
      await user.shows("main", "of ranks 0-1");
      assert(!(await page.textContent("main")).includes(hash));
    };
    await user.open();
    await user.shows("main", "Longest waits of a device");
    await namesItsRanks();
    await page.click("td a.kernel");
    await namesItsRanks();
  }));

test("every tab that gives a result gives the recording's caveats with it", () =>
  visit(page, ["troubled"], async (user) => {
    const { caveats } = JSON.parse(wavetap("summary", "troubled", "--format", "json"));
    assert(caveats.length > 10);
    await user.open();
    for (const tab of ["Kernels", "Counters", "Memory", "Overview"]) {
      await user.tab(tab);
      await user.shows("main", ...caveats.map(({ text }) => text));
    }
  }));

test("SQL runs, explains its errors, can be cancelled, and leads to the timeline", () =>
  visit(page, ["mixed"], async (user) => {
    const run = (sql) => page.fill("textarea", sql).then(() => page.keyboard.press("Control+Enter"));
    await user.open({ tab: "sql" });
    for (const example of await page.locator(".toolbar .link").all()) {
      await example.click();
      await user.shows("[role=status]", " in ");
    }
    await run("SELECT absent FROM kernels");
    await user.shows(".failure", "no such column: absent");
    await run("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n");
    await user.shows("[role=status]", "Running");
    await page.click("text=Cancel");
    await user.shows("[role=status]", "Cancelled");
    await run("SELECT start_ns, end_ns FROM kernels WHERE name = 'stage'");
    await page.click("td a");
    await user.shows(".panel", "Kernels: 1 in", "stage");
  }));

test("an empty tab gives the command that would fill it, in either theme", () =>
  visit(page, ["nothing"], async (user) => {
    await user.open();
    for (const [tab, command] of [
      ["Timeline", "wavetap record -- "],
      ["Kernels", "wavetap record -- "],
      ["Tree", "wavetap record --operators -- "],
      ["Source", "wavetap record --pc-sampling -- "],
      ["Counters", "wavetap record --counters speed-of-light -- "],
      ["Memory", "wavetap record --memory -- "],
      ["Diff", "wavetap view nothing --baseline"],
      ["Overview", "wavetap record -- "],
    ]) {
      await user.tab(tab);
      await user.shows(".empty .command", command);
    }
    const isDark = () =>
      page.evaluate(() => Number(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0]) < 99);
    assert(!(await isDark()));
    await page.keyboard.press("t");
    assert(await isDark());
    await page.emulateMedia({ colorScheme: "dark" });
    await user.open();
    assert(await isDark());
  }));

test("a trace's names stay text, on the page and in the report", async () => {
  const words = ["<b>hostile.json", "--baseline", "<b>hostile.json"];
  const name = process.env.HOSTILE_NAME.replace("\u202e", "\\u{202e}");
  wavetap("report", ...words, "-o", "hostile.html");
  for (const subject of [words, ["hostile.html"]]) {
    await visit(page, subject, async (user) => {
      const isText = async (selector) => {
        await user.shows(selector, name);
        assert.equal(await page.locator("img, .subject b").count(), 0);
      };
      await user.open();
      await isText("main");
      await user.tab("Diff");
      await isText("td");
      await user.tab("Timeline");
      await page.keyboard.press("ArrowDown");
      await isText(".panel");
      await page.click(".panel a.kernel");
      await isText("h1");
      if (subject !== words) return;
      await page.click("main >> text=SQL");
      await page.click("text=Run");
      await isText("td");
    });
  }
});

test("a report has the tabs and a timeline that zooms, and loads nothing else", () => {
  wavetap("report", "accesses", "-o", "accesses.html");
  return visit(page, ["accesses.html"], async (user) => {
    await user.open();
    await user.shows(".leads", "wastes the most memory bandwidth");
    await user.tab("Memory");
    await user.shows(".listing", "// strided");
    await user.tab("Timeline");
    const [start, end] = cells("accesses", "SELECT start_ns, end_ns FROM kernels WHERE name = 'strided'").map(BigInt);
    await user.open({ tab: "timeline", start, span: end - start });
    await page.mouse.click(...(await user.placeOf("kernels", (start + end) / 2n)));
    await page.click(".panel a.kernel");
    await user.shows("main", "strided", "Dispatch", "Heatmap");
  });
});

test("a report of too much stays under 5 MB, and says what it leaves out", () => {
  wavetap("report", "oversized", "-o", "oversized.html");
  assert(statSync("oversized.html").size < 5e6);
  return visit(page, ["oversized.html"], async (user) => {
    await user.open();
    await user.shows("main", "this report cuts", "30,000 launches of 600 kernels");
    await page.click("td a.kernel");
    await user.shows("main", "Durations", "Dispatch");
    await user.tab("Timeline");
    await user.shows(".toolbar", "of 307 lanes are kept");
    await eventually(async () => assert((await user.coloursAround(await user.placeOf("kernels", 15_000_000), 8)) > 2));
  });
});
