// The page on other tools' real files. crates/wavetap/tests/cli/view/page.rs runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { pageForTests, visit, wavetap } from "./browser.js";

const page = await pageForTests();

const SAMPLES = process.env.WAVETAP_SAMPLES;
const column = (number) => page.locator(`tbody td:nth-child(${number})`).allTextContents();
const [H100, MI300] = ["h100", "mi300"].map((gpu) => `${SAMPLES}/kineto/${gpu}_bert.json.gz`);

test("the overview, kernels and diff of a real trace agree with the commands", () =>
  visit(page, [H100, "--baseline", MI300], async (user) => {
    const { kernels, advice } = JSON.parse(wavetap("summary", H100, "--format", "json"));
    await user.open();
    await user.shows(".tiles", "60 launches of 11 kernels", "307 µs");
    await user.shows(".leads", advice[0].title, advice[0].remedy, "of a step");
    await page.click("text=Example →");
    await user.shows(".panel h2", "4.43 ms");

    await user.tab("Kernels");
    const counts = kernels.map(({ count }) => String(count));
    assert.deepEqual(await column(4), counts);
    assert.equal(await page.locator(".spark").count(), kernels.length);
    await page.locator("th >> text=Count").press("Enter");
    assert.deepEqual(
      await column(4),
      counts.toSorted((a, b) => b - a),
    );
    await page.fill("input", "FLASH");
    await page.click("td a.kernel");
    await user.shows("main", "flash_fwd_kernel", "Registers", "aten::", "--counters speed-of-light", "new");

    const { operators } = JSON.parse(wavetap("diff", MI300, H100, "--format", "json"));
    await user.tab("Diff");
    assert.deepEqual(
      await column(1),
      operators.map(({ name }) => name),
    );
    await page.click(".switcher >> text=Kernels");
    const gone = page.locator("tr", { hasText: "gone" }).first().locator("td");
    assert.equal(await gone.nth(7).textContent(), "–", "what is missing is not 0");
  }));

test("a kernel's page has analyze's diagnosis, metrics and roofline", () => {
  const workload = `${SAMPLES}/workloads/mi200_mixbench`;
  const analysis = (...flags) =>
    JSON.parse(wavetap("analyze", workload, "--kernels", "<double, 256, 8u, 512u>", "--format", "json", ...flags))[0];
  return visit(page, [workload], async (user) => {
    const [diagnosis, point, ipc] = [analysis("--diagnosis"), analysis("--roofline"), analysis("--show", "ipc")];
    await user.open({ tab: "counters" });
    assert((await page.locator(".dot").count()) > 100);
    await page.locator(`td a[title="${diagnosis.kernel}"]`).click();
    await user.shows("main", `What limits it${diagnosis.limiter}`, diagnosis.advice.slice(1, 30));
    await user.shows(
      "main",
      `${Math.round(point.gflop_per_second).toLocaleString("en-US")} GFLOP/s`,
      `ipc${ipc.value.toPrecision(3)}`,
    );
    assert.equal(await page.locator(".dot.chosen").count(), 1);
  });
});

test("the counters tab draws the longest kernel's memory chart, and says what is in doubt", () =>
  visit(page, [`${SAMPLES}/workloads/mi350_vcopy`], async (user) => {
    await user.open({ tab: "counters" });
    await user.shows(".memory-chart", "Vector L1", "Lane reads1.05M", "Written8.39 MB");
    await user.shows("main", "contradict num_xcd 8");
    await page.locator("td a.kernel").click();
    await user.shows("main", "What limits itunknown", "Lane reads1.05M");
  }));

test("a trace of two GPUs has a group for each process, which closes", () =>
  visit(page, [`${SAMPLES}/nsys/h100_2gpu.sqlite`], async (user) => {
    await user.open({ tab: "timeline", start: "nonsense", span: "-1", event: "kernels.1.1" });
    await user.shows(".panel", "no event kernels.1.1");
    await user.shows(".labels", "Device 0 queue", "Device 1 queue");
    assert.equal(await page.locator(".group").count(), 2);
    await page.locator(".group").first().press("Enter");
    assert.equal(
      (await page.locator(".row", { hasText: "Device 0" }).count()) *
        (await page.locator(".row", { hasText: "Device 1" }).count()),
      0,
    );
  }));
