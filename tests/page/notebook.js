// Reports in their frames, as Jupyter shows them. crates/wavetap/tests/cli/packages/python.rs runs the notebook, and this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { pageForTests, visit } from "./browser.js";

const page = await pageForTests();

test("a report works in a notebook, and takes neither its focus nor its address", () =>
  visit(page, ["notebook.html"], async ({ url }) => {
    await page.goto(url);
    const [first, second] = [0, 1].map((at) => page.locator("iframe").nth(at).contentFrame());
    for (const report of [first, second]) await report.getByText("A steady step takes").waitFor();
    assert.notEqual(await page.evaluate(() => document.activeElement.tagName), "IFRAME");

    await first.getByText("Typical step →").click();
    await first.locator(".panel", { hasText: "runs kernels" }).waitFor();
    await first.locator("#theme").click();
    await first.locator("nav >> text=Kernels").click();
    await first.locator("th >> text=Count").click();
    await first.locator("td >> text=forward").click();
    await first.locator("h1", { hasText: "forward" }).waitFor();
    await second.locator("nav >> text=Diff").click();
    await second.locator(".tiles", { hasText: "Before (A)before" }).waitFor();
    assert.equal(page.url(), url);
  }));
