// The tree, GPU memory and the source view. crates/wavetap/tests/cli/view/page.rs makes the recordings, and runs this.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";

import { bytes, time } from "../../crates/wavetap-view/page/format.js";
import { eventually, json, pageForTests, visit, wavetap } from "./browser.js";
import { training } from "./traces.js";

const page = await pageForTests();
const [DETAILS, MS] = ["details.json", 1_000_000];
wavetap("report", DETAILS, "-o", "details.html");

for (const subject of [DETAILS, "details.html"]) {
  test(`the flame graph of ${subject} has the nodes and times of \`tree\`, at each level, and zooms`, () =>
    visit(page, [subject], async (user) => {
      await user.open({ tab: "tree" });
      for (const [by, title] of [
        ["module", "Module"],
        ["operator", "Operator"],
        ["line", "Python line"],
      ]) {
        const { root } = json("tree", DETAILS, "--by", by);
        const all = (node) => [node, ...node.children.flatMap(all)];
        await page.click(`.switcher >> text=${title}`);
        await user.settled();
        assert.deepEqual(
          await page.locator("button.frame").allTextContents(),
          all(root).map(({ name }) => name),
        );
        assert.deepEqual(
          await user.column("table", "Total"),
          root.children.map(({ total_ns }) => time(total_ns)),
        );
        const widths = await page
          .locator("button.frame")
          .evaluateAll((frames) => frames.map((frame) => frame.getBoundingClientRect().width));
        all(root).forEach((node, at) => assert(Math.abs(widths[at] - (widths[0] * node.total_ns) / root.total_ns) < 1));
      }
      await page.click("button.frame:has-text('backward')");
      await user.reload();
      await user.shows(".trail", "(all) › ", "backward", "30.0 µs on the GPU");
      await user.go(() => page.click("a.frame:has-text('gradient')"));
      await user.shows("h1", "gradient");
    }));

  test(`the peak of ${subject}, its holders and its failure are those of \`allocations\``, () =>
    visit(page, [subject], async (user) => {
      const [pool] = json("allocations", DETAILS).pools;
      await user.open({ tab: "memory" });
      await user.shows(
        "main",
        "PyTorch's tensors",
        "5.50 kB (5,500 bytes)",
        "Out of memory 1 time",
        "asked for 5.00 kB",
      );
      assert.deepEqual(
        await user.column("table", "Size"),
        pool.holders.map((held) => bytes(held.bytes)),
      );
    }));
}

test("a cause of idle time names its Python line", () =>
  visit(page, [training("loading.json", undefined, "train.py(9): load")], async (user) => {
    await user.open();
    await user.shows("td", "waits for input or other host work, at load (train.py:9)");
  }));

test("libraries' frames show when they are asked for", () =>
  visit(page, [DETAILS], async (user) => {
    await user.open({ tab: "tree" });
    assert.equal(await page.locator(".frame:has-text('_call_impl')").count(), 0);
    await page.click("text=Libraries' frames");
    await user.shows(".frame", "_call_impl");
  }));

test("the timeline has an allocator's memory, each Python line, and the line that launched a kernel", () =>
  visit(page, [DETAILS], async (user) => {
    await user.open({ tab: "timeline", start: 1_000_000, span: 1_000_000 });
    for (const [time, inUse] of [
      [1_400_000, "2.50 kB"],
      [1_550_000, "5.50 kB"],
      [1_700_000, "3.50 kB"],
    ]) {
      await user.tells(await user.placeOf("tensors", time), inUse);
    }
    await page.mouse.click(...(await user.placeOf("tensors", 1_550_000)));
    await user.shows(".panel", "Operationallocate", "Size3.00 kB", "In use afterwards5.50 kB");
    await user.tells(await user.placeOf("Python", 1_100_000), "train.py:3", "__next__", "300 µs");
    await page.mouse.click(...(await user.placeOf("kernels", 1_400_000)));
    await user.shows(".panel .python", "train.py:3", "linear.py:130");
  }));

test("samples of the host are shown as samples, above the memory from the driver", () =>
  visit(page, ["hosted"], async (user) => {
    await user.open({ tab: "timeline", start: 0, span: 100 * MS });
    await user.tells(await user.placeOf("Python, sampled", 25 * MS), "main (train.py:7)", "one sample");
    await page.mouse.click(...(await user.placeOf("Python, sampled", 35 * MS)));
    await user.shows(".panel h2", "main (train.py:9)");
    assert.doesNotMatch(await page.textContent(".panel"), /Duration/);
    await user.tells(await user.placeOf("from the driver", 45 * MS), "At most 4.00 kB");
    await user.tells(await user.placeOf("from the driver", 70 * MS), "At most 6.00 kB");
    await page.keyboard.press("Escape");
    await page.keyboard.press("m");
    await eventually(async () =>
      assert.deepEqual(await user.column(".panel table", "Of the samples"), ["≈ 70.0%", "≈ 30.0%"]),
    );
  }));

test("a kernel's source has its stalls and its memory findings together, as `source` gives them", () =>
  visit(page, ["stalled", "--with", "inspected"], async (user) => {
    const [{ lines, memory }] = json("source", "stalled", "inspected").kernels;
    for (const params of [{ tab: "source" }, { tab: "kernels", kernel: "gather" }]) {
      await user.open(params);
      await user.shows(".line:has-text('sum += value') .estimate", "90.0%");
      await user.shows(".line:has-text('sum += value') + .annotation", lines[0].stalls[0].meaning);
      await user.shows(
        ".line:has-text('in[8 * i]') + .annotation",
        "32 sectors where 4 would do",
        time(memory[0].cost_ns),
      );
    }
  }));

test("another recording gives memory findings their cost, as in `memory`", () =>
  visit(page, ["inspected", "--with", "stalled"], async (user) => {
    const [finding] = json("memory", "inspected", "stalled").findings;
    await user.open({ tab: "memory" });
    await user.shows(".annotation", `costs ≈ ${time(finding.cost_ns)}`);
  }));

test("a file that a recording names is in its report only when that is asked for", () => {
  const holds = (...flags) => {
    wavetap("report", "stalled", ...flags, "--force", "-o", "stalled.html");
    return ["sum += value", "only_on_disk"].map((code) => readFileSync("stalled.html", "utf8").includes(code));
  };
  assert.deepEqual(holds(), [true, false]);
  assert.deepEqual(holds("--source", "."), [true, true]);
  assert.deepEqual(holds("--no-source"), [false, false]);
});
