// What Back, a reload and a copied address keep. crates/wavetap/tests/cli/view/page.rs runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { eventually, pageForTests, visit } from "./browser.js";
import { crowded, nvidiaRoofline, training } from "./traces.js";

const page = await pageForTests();
const TRAINING = training("training.json");
const scrollOf = (selector) => page.locator(selector).evaluate((element) => element.scrollTop);

/** Checks that `look` gives the same after going elsewhere and back, after a reload, and from a copy of the address. */
async function isKept(user, look) {
  const before = await look();
  const isAsBefore = () => eventually(async () => assert.deepEqual(await look(), before));
  await user.tab("Memory");
  await user.go(() => page.goBack());
  await isAsBefore();
  await user.reload();
  await isAsBefore();
  await page.evaluate(() => document.body.click());
  await user.open(await page.evaluate(() => location.hash.slice(1)));
  await isAsBefore();
}

test("tracks that are scrolled to their end stay there, with the panel open", () =>
  visit(page, [crowded("crowded.json")], async (user) => {
    await user.open({ tab: "timeline", search: "task_61" });
    await page.keyboard.press("Enter");
    await user.shows(".panel", "task_61");
    await page.locator(".tracks").evaluate((tracks) => tracks.scrollTo(0, tracks.scrollHeight));
    await eventually(async () => assert.equal(Number(user.params.scroll), await scrollOf(".tracks")));
    await isKept(user, async () => [await scrollOf(".tracks"), await page.textContent(".panel h2")]);
  }));

test("a table keeps its sort, its filter, its rows and the scroll", () =>
  visit(page, [TRAINING], async (user) => {
    const look = async () => [await page.locator("tbody tr").allTextContents(), await scrollOf("main")];
    const scrollDown = async () => {
      await page.locator("main").evaluate((main) => main.scrollTo(0, 300));
      await eventually(() => assert.equal(user.params.scroll, "300"));
    };
    await user.open({ tab: "kernels" });
    await page.fill("input", "layer");
    await page.click("th >> text=Kernel");
    await page.click("th >> text=Kernel");
    await scrollDown();
    await isKept(user, look);
    const list = await look();
    await user.go(() => page.click("td >> text=layer_20"));
    await user.go(() => page.click("text=All kernels"));
    await eventually(async () => assert.deepEqual(await look(), list));

    await user.tab("Overview");
    await page.locator(".more:visible").first().click();
    await page.locator("th >> text=Launches").click();
    await scrollDown();
    await isKept(user, look);
  }));

test("SQL keeps its result, and Diff its list", () =>
  visit(page, [TRAINING, "--baseline", TRAINING], async (user) => {
    await user.open({ tab: "sql" });
    await page.fill("textarea", "SELECT name FROM api_calls GROUP BY 1");
    await page.click("text=Run");
    await user.shows("tbody", "cudaMalloc");
    await isKept(user, () => page.locator("td").allTextContents());

    await user.tab("Diff");
    await page.click(".switcher >> text=Copies");
    await isKept(user, () => page.locator("[aria-pressed=true], td.name").allTextContents());
  }));

test("the roofline keeps its level", () =>
  visit(page, [nvidiaRoofline("roofline.csv")], async (user) => {
    await user.open({ tab: "counters" });
    await page.click(".switcher >> text=L2");
    await user.shows(".roofline", "byte of L2");
    await isKept(user, () => page.textContent(".roofline"));
  }));

test("a reload keeps the theme, and a click on the current tab keeps the view", () =>
  visit(page, [TRAINING], async (user) => {
    await user.open({ tab: "timeline", search: "layer_7" });
    await page.keyboard.press("Shift+T");
    await user.reload();
    assert.equal(await page.getAttribute("html", "data-theme"), "dark");
    await page.keyboard.press("Enter");
    await user.shows(".panel", "layer_7");
    await user.tab("Timeline");
    await page.keyboard.press("2");
    await user.settled();
    assert.equal(await page.inputValue("input"), "layer_7");
    assert(await page.isVisible(".panel"));
  }));
