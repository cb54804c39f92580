// Tables, and where their links lead. crates/wavetap/tests/cli/view/page.rs makes some recordings, and runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, json, pageForTests, visit, wavetap } from "./browser.js";
import { nvidiaRoofline, training } from "./traces.js";

const page = await pageForTests();
const [TRAINING, ROOFLINE] = [training("training.json"), nvidiaRoofline("roofline.csv")];
const SOURCELESS = ["sourceless", "--baseline", "sourceless-before"];

/** Checks that the tab has tables, and that no cell of theirs is beyond its card. */
async function showsEveryCell() {
  assert((await page.locator("td").count()) > 0);
  const outside = (cells) =>
    cells
      .filter((cell) => cell.getBoundingClientRect().right > cell.closest(".table").getBoundingClientRect().right + 1)
      .map((cell) => cell.textContent);
  await eventually(async () => assert.deepEqual(await page.locator("th, td").evaluateAll(outside), []));
  assert(await page.locator("main").evaluate((main) => main.scrollWidth <= main.clientWidth));
}

test("findings with no source leave room for their figures, in Memory and in Diff", () =>
  visit(page, SOURCELESS, async (user) => {
    for (const tab of ["memory", "diff"]) {
      await user.open({ tab });
      await page.locator(".more:visible").last().click();
      await user.shows("td .place", ":30", "+0x10");
      await showsEveryCell();
      assert.equal(await page.locator(".folded").count(), 0);
    }
  }));

test("every finding leads to its own explanation", () =>
  visit(page, ["sourceless"], async (user) => {
    await user.open({ tab: "memory" });
    await page.click(".more");
    const links = await page.locator("td button").all();
    assert.equal(links.length, 54);
    for (const at of [0, 19, 20, 29, 53]) {
      const [place, used] = [await links[at].textContent(), at < 30 ? 40 - at : 5];
      await links[at].click();
      await user.shows("main :focus", place, `${used} sectors where 4 would do`);
      const { y, height } = await page.locator("main :focus").boundingBox();
      assert(y > 0 && y + height <= 800);
    }
  }));

test("the heatmap has an axis and a scale of its colours", () =>
  visit(page, ["sourceless"], async (user) => {
    await user.open({ tab: "memory" });
    const ticks = await page.locator(".heatmap .axis span").allTextContents();
    assert.deepEqual(ticks, ["0 B", "1.00 kB", "2.00 kB", "3.00 kB", "4.00 kB"]);
    await user.shows(".scale:has(.ramp.loads)", "1,000 loads a kB");
  }));

test("an NVIDIA roofline has analyze's points, and Of roof follows its level", () =>
  visit(page, [ROOFLINE], async (user) => {
    await user.open({ tab: "counters" });
    const seen = [];
    for (const level of ["DRAM", "L2"]) {
      await page.click(`.switcher >> text=${level}`);
      assert.equal(await page.locator(".roofline .dot").count(), 2);
      const points = json("analyze", ROOFLINE, "--roofline", "--level", level.toLowerCase());
      const expected = points.map((point) => `${((100 * point.gflop_per_second) / point.ceiling).toFixed(1)}%`);
      seen.push(await user.column(".card:has(h2:text('Diagnoses')) table", "Of roof"));
      assert.deepEqual(seen.at(-1), expected);
    }
    assert.notDeepEqual(seen[0], seen[1]);
  }));

test("Diff sorts new and gone kernels by the time that they add or take, and labels A and B", () =>
  visit(
    page,
    [training("b.json", ["x", "y", "z", "added"]), "--baseline", training("a.json", ["x", "y", "z", "removed"])],
    async (user) => {
      await user.open({ tab: "diff" });
      await user.shows(".tiles", "Before (A)a.json", "After (B)b.json");
      await page.click(".switcher >> text=Kernels");
      for (const title of ["Change", "%"]) {
        await page.click(`th >> text="${title}"`);
        const names = await user.column("table", "Kernel");
        assert.deepEqual([names[0], names.at(-1)], ["added", "removed"]);
      }
    },
  ));

test("SQL never loses a typed query", () =>
  visit(page, [TRAINING], async (user) => {
    await user.open({ tab: "sql" });
    await page.fill("textarea", "SELECT 'mine'");
    await page.click("summary:has-text('copies')");
    await page.click("text=Show rows");
    await user.shows(".card:has(table)", "SELECT * FROM copies", "host_to_device");
    assert.equal(await page.inputValue("textarea"), "SELECT 'mine'");
    await page.click("text=Longest calls");
    await user.shows("tbody", "cudaMalloc");
    await page.keyboard.press("Control+Z");
    assert.equal(await page.inputValue("textarea"), "SELECT 'mine'");
  }));

test("SQL's columns of one name each sort and link by their own values, and Esc cancels from anywhere", () =>
  visit(page, [TRAINING], async (user) => {
    const run = (sql) => page.fill("textarea", sql).then(() => page.click("text=Run"));
    await user.open({ tab: "sql" });
    await run("WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n");
    await user.shows("[role=status]", "Running");
    await page.keyboard.press("Escape");
    await user.shows("[role=status]", "Cancelled");

    await run("SELECT 20 AS start_ns, 25 AS end_ns, 30 AS start_ns, 35 AS end_ns UNION ALL SELECT 10, 15, 40, 45");
    await page.locator("th button").nth(2).click();
    assert.deepEqual(await page.locator("tbody tr").allTextContents(), ["10154045", "20253035"]);
    await user.go(() => page.click("td a >> text=40"));
    assert.deepEqual([user.params.from, user.params.to], ["40", "45"]);
  }));

test("no link of a report ends in an error", () => {
  wavetap("report", TRAINING, "-o", "training.html");
  return visit(page, ["training.html"], async (user) => {
    const [visited, waiting] = [new Set(), ["#tab=overview", "#tab=kernels&kernel=layer_9"]];
    // One link of each sort is enough, apart from those on the last kernel's page, whose details are left out.
    const sortOf = (href) =>
      [...new URLSearchParams(href.slice(1))]
        .map(([key, value]) => (key === "tab" || value === "layer_9" ? value : key))
        .join();
    await user.open();
    for (const href of waiting) {
      if (visited.has(sortOf(href))) continue;
      visited.add(sortOf(href));
      await user.go(() => page.evaluate((href) => (location.hash = href), href));
      assert.deepEqual(await page.locator(".failure").allTextContents(), [], href);
      waiting.push(
        ...(await page.locator("a[href]").evaluateAll((links) => links.map((link) => link.getAttribute("href")))),
      );
    }
    assert(visited.size > 10, String([...visited]));

    await user.open({ tab: "kernels", kernel: "layer_9" });
    await user.shows("main", "this report leaves out this event's details");
    await user.go(() => page.click("text=Longest launch >> nth=0"));
    await user.shows(".panel h2", "100 µs");
    await user.open({ tab: "kernels", kernel: "layer_0" });
    await user.go(() => page.click("text=Longest launch >> nth=0"));
    await page.click(".panel >> text=cudaLaunchKernel");
    await user.shows(".panel h2", "API callcudaLaunchKernel");
  });
});

test("at 700 px, every table shows all of its figures", async () => {
  await page.setViewportSize({ width: 700, height: 800 });
  for (const [words, tabs] of [
    [
      [TRAINING, "--baseline", TRAINING],
      ["overview", "kernels", "diff"],
    ],
    [SOURCELESS, ["memory", "diff"]],
    [[ROOFLINE], ["counters"]],
  ]) {
    await visit(page, words, async (user) => {
      for (const tab of tabs) {
        await user.open({ tab });
        await showsEveryCell();
      }
    });
  }
});
