// The timeline. crates/wavetap/tests/cli/view/page.rs makes the recordings, and runs this.

import assert from "node:assert/strict";
import { test } from "node:test";

import { cells, eventually, pageForTests, visit } from "./browser.js";

const page = await pageForTests();

/** The view after `act`, once the address has it. */
async function moved(user, act) {
  const view = () => ({ start: BigInt(user.params.start), span: Number(user.params.span) });
  const before = await eventually(view);
  await act();
  await eventually(() => assert.notDeepEqual(view(), before));
  await user.settled();
  // The address lags behind the view, until a click.
  await page.evaluate(() => document.body.click());
  const [start, span] = await page.evaluate(() =>
    ["start", "span"].map((key) => new URLSearchParams(location.hash.slice(1)).get(key)),
  );
  await eventually(() => assert.deepEqual([user.params.start, user.params.span], [start, span]));
  return { shift: Number(BigInt(start) - before.start) / before.span, scale: Number(span) / before.span };
}

test("the keys and the mouse pan and zoom", () =>
  visit(page, ["ranged"], async (user) => {
    await user.open({ tab: "timeline" });
    await user.shows(".labels", "Queue", "kernels", "API calls", "ranges", "start and end");
    const press = (key) => moved(user, () => page.keyboard.press(key));
    assert((await press("w")).scale < 1);
    assert((await press("d")).shift > 0);
    assert((await press("a")).shift < 0);
    assert((await press("s")).scale > 1);

    await press("w");
    assert((await press("0")).scale > 1);
    const time = BigInt(user.params.start) + BigInt(user.params.span) / 4n;
    const [x, y] = (await user.placeOf("kernels", time)).map(Math.round);
    await page.mouse.move(x, y);
    assert((await moved(user, () => page.mouse.wheel(0, -300))).scale < 0.6);
    assert(Math.abs((await user.placeOf("kernels", time))[0] - x) < 3, "the time under the pointer stays there");
    await moved(user, () =>
      page.mouse
        .down()
        .then(() => page.mouse.move(x + 200, y))
        .then(() => page.mouse.up()),
    );
    assert(Math.abs((await user.placeOf("kernels", time))[0] - x - 200) < 3, "the time follows a drag");
  }));

test("search, the arrow to a launch and the way to a kernel's page need no mouse", () =>
  visit(page, ["ranged"], async (user) => {
    const starts = cells("ranged", "SELECT start_ns FROM kernels ORDER BY 1");
    await user.open();
    await page.keyboard.press("2");
    await page.waitForSelector(".tracks");
    await user.settled();
    await page.keyboard.type("0/TICK");
    await user.shows(".tally", `${starts.length} matches`);
    await page.keyboard.press("Enter");
    await user.shows(".panel", "tick", starts[0], "Launched by", "clEnqueueTask");
    await page.keyboard.press("Enter");
    await user.shows(".panel", starts[1], "Launched in step");
    await page.keyboard.press("Escape");
    await page.keyboard.press("ArrowRight");
    await user.shows(".panel", starts[2]);
    await page.keyboard.press("l");
    await user.shows(".panel h2", "API call", "clEnqueueNDRangeKernel");
    await page.keyboard.press("l");
    await user.shows(".panel", starts[2]);
    await page.locator(".panel a.kernel").press("Enter");
    await user.shows("main", "Durations", "Longest launch");
  }));

test("a span's statistics are of what was dragged over, and an address restores them", () =>
  visit(page, ["ranged"], async (user) => {
    const [first, last, count] = cells("ranged", "SELECT min(start_ns), max(end_ns), count(*) FROM kernels").map(
      BigInt,
    );
    await user.open({ tab: "timeline", start: first - (last - first) / 2n, span: 2n * (last - first) });
    const [[left, y], [right]] = [await user.placeOf("kernels", first), await user.placeOf("kernels", last)];
    await page.keyboard.down("Shift");
    await page.mouse.move(left - 9, y);
    await page.mouse.down();
    await page.mouse.move(right + 9, y);
    await page.mouse.up();
    await page.keyboard.up("Shift");
    await user.shows(".panel", `Kernels: ${count} in`, "tick");
    await page.locator(".row", { hasText: "API calls" }).locator(".pin").click();
    await eventually(() => assert(user.params.from && user.params.pinned));
    await user.settled();

    const look = () =>
      page.evaluate(() => [
        document.querySelector("main").textContent,
        document.querySelector(".tracks canvas").toDataURL(),
      ]);
    const before = await look();
    await user.open(user.params);
    await eventually(async () => assert((await look()).join() === before.join()));
  }));

test("times beyond a number's precision are exact", () =>
  visit(page, ["late.csv"], async (user) => {
    // The kernel starts at 2^53 + 1, which a number would round down to the start of this view.
    await user.open({ tab: "timeline", start: "9007199254740992", span: 50 });
    const [x, y] = await user.placeOf("kernels", "9007199254740993");
    const colours = (offset) => user.coloursAround([x + offset, y - 4], 3);
    assert((await colours(-8)) === 1 && (await colours(0)) > 1, "its edge is 1 ns into the view");
    await page.mouse.click(x + 30, y);
    await user.shows(".panel", "9007199254740993", "(1,007 ns)");
    await eventually(() =>
      assert.deepEqual([user.params.start, user.params.event], ["9007199254740992", "kernels.0.9007199254740993"]),
    );
  }));

test("an arrow is drawn from a launch to its kernel", () =>
  visit(page, ["ranged"], async (user) => {
    const [start, end] = cells("ranged", "SELECT start_ns, end_ns FROM kernels ORDER BY 1 LIMIT 1").map(BigInt);
    await user.open({ tab: "timeline", start: start - (end - start), span: 3n * (end - start) });
    const [x, y] = await user.placeOf("kernels", start);
    const plain = await user.coloursAround([x - 7, y], 4);
    await page.mouse.click(x + 20, y);
    await eventually(async () => assert((await user.coloursAround([x - 7, y], 4)) > plain + 3));
  }));

test("a range that never ended, and records that were lost, are drawn as such", async () => {
  await visit(page, ["features"], async (user) => {
    const [start] = cells("features", "SELECT start_ns FROM ranges WHERE name = 'never popped'").map(BigInt);
    await user.open({ tab: "timeline", start, span: 1000 });
    await page.mouse.move(...(await user.placeOf(/main thread.*ranges↑/, start + 500n)));
    await user.shows(".tip", "never popped", "never ended; open for at least");
  });
  await visit(page, ["lossy"], async (user) => {
    const lost = Number(cells("lossy", "SELECT sum(count) FROM losses")).toLocaleString("en-US");
    await user.open();
    await user.shows(".warnings", `lost ${lost} ranges`);
    await user.tab("Timeline");
    const [, y] = await user.placeOf("Lost", 0);
    assert((await user.coloursAround([1200, y], 5)) > 3, "it is hatched");
    await page.mouse.move(1200, y);
    await user.shows(".tip", `Lost ${lost} ranges`, "the buffer was full");
  });
});

test("pauses, hung launches and gaps in counters are where they happened", () =>
  visit(page, ["interrupted"], async (user) => {
    await user.open({ tab: "timeline" });
    for (const [label, time, phrase] of [
      ["Capture", 200, "Not recorded: paused"],
      ["Capture", 600, "Window 1"],
      ["Unfinished", 800, "Never finished (running): spin"],
      ["power", 250, "250 W"],
      ["power", 750, "No value: the driver was busy"],
    ]) {
      await page.mouse.move(...(await user.placeOf(label, time)));
      await user.shows(".tip", phrase);
    }
    await page.mouse.move(...(await user.placeOf("Unfinished", 600)));
    await page.waitForSelector(".tip", { state: "hidden" });
  }));
