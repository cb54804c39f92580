// Read-only SQL over the recording's tables.

import { link, remember } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { amount, count, time } from "./format.js";
import { table } from "./table.js";
import { card, failure, isAbort, note } from "./widgets.js";

const EXAMPLES = Object.entries({
  "Time by kernel":
    "SELECT name, count(*) AS launches, sum(end_ns - start_ns) AS total_ns\nFROM kernels\nGROUP BY name\nORDER BY total_ns DESC",
  "Longest calls": "SELECT name, start_ns, end_ns, end_ns - start_ns AS ns\nFROM api_calls\nORDER BY ns DESC\nLIMIT 20",
  "Launch to start":
    "SELECT k.name, count(*) AS launches, round(avg(k.start_ns - c.start_ns)) AS mean_delay_ns\nFROM kernels k JOIN api_calls c USING (process, correlation_id)\nGROUP BY k.name\nORDER BY mean_delay_ns DESC",
  "Kernel time by range":
    "SELECT r.name, count(*) AS kernels, sum(end_ns - start_ns) AS total_ns\nFROM kernels JOIN (SELECT DISTINCT process, stack_id, name FROM range_stacks) r USING (process, stack_id)\nGROUP BY r.name\nORDER BY total_ns DESC",
});

/**
 * A row that has `start_ns` and `end_ns` leads to that span of the timeline.
 * @param {string[]} columns
 * @param {(Exact | null)[]} row
 */
function spanLink(columns, row) {
  const times = ["start_ns", "end_ns"].map((name) => String(row[columns.indexOf(name)]));
  if (!times.every((text) => /^-?\d+$/.test(text))) return null;
  const [from, to] = times.map(BigInt);
  return link({ tab: "timeline", start: from - (to - from) / 2n, span: 2n * (to - from), from, to });
}

/** @param {Rows} result */
function resultTable({ columns, rows }) {
  return table(
    rows,
    columns.map((title, at) => ({
      title,
      style: rows.some((row) => typeof row[at] === "string" && !/^-?\d{16,}$/.test(row[at])) ? "name" : undefined,
      key: (row) => row[at],
      cell: (row) => {
        const href = title === "start_ns" && spanLink(columns, row);
        if (row[at] == null) return h("em", {}, "null");
        return href
          ? h("a", { href, title: "Show on the timeline" }, String(row[at]))
          : h("span", { title: row[at] }, String(row[at]));
      },
    })),
  );
}

/** @param {Visit} visit */
export function showSql({ root, recording, params, signal }) {
  /** @type {AbortController | undefined} */
  let running;
  signal.addEventListener("abort", () => running?.abort());

  async function run() {
    running?.abort();
    const own = (running = new AbortController());
    const began = performance.now();
    remember({ sql: editor.value });
    cancel.disabled = false;
    fill(status, "Running…");
    try {
      const result = await ask("sql", { text: editor.value }, own.signal);
      const rows = amount(result.rows.length, "row");
      fill(status, `${result.is_cut ? `The first ${rows}` : rows} in ${time((performance.now() - began) * 1e6)}`);
      fill(
        output,
        card(
          "Result",
          resultTable(result),
          result.is_cut && note(`\`wavetap query ${recording.argument} SQL\` gives every row.`),
        ),
      );
    } catch (error) {
      if (running !== own) return;
      fill(status, isAbort(error) && "Cancelled");
      fill(output, !isAbort(error) && failure(error));
    }
    cancel.disabled = true;
  }

  /** @param {string} text */
  function runText(text) {
    editor.value = text;
    return run();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) void run();
    if (event.key === "Escape") running?.abort();
  }

  /** @type {HTMLTextAreaElement} */
  const editor = h("textarea", {
    rows: 7,
    spellcheck: "false",
    "aria-label": "SQL",
    onkeydown,
    oninput: () => remember({ sql: editor.value }),
  });
  editor.value = params.get("sql") ?? EXAMPLES[0][1];
  const cancel = h("button", { disabled: true, title: "Esc", onclick: () => running?.abort() }, "Cancel");
  const [status, output] = [h("span", { class: "note grow", role: "status" }), h("div")];
  const examples = EXAMPLES.map(([title, text]) => h("button", { class: "link", onclick: () => runText(text) }, title));
  const tables = recording.tables.map(({ name, columns, rows }) => {
    const peek = h("button", { class: "link", onclick: () => runText(`SELECT * FROM ${name} LIMIT 100`) }, "Show rows");
    return h(
      "details",
      {},
      h("summary", {}, h("code", {}, name), rows > 0 && h("small", {}, count(rows))),
      h("p", { class: "mono" }, columns.join(", ")),
      peek,
    );
  });
  const buttons = h(
    "div",
    { class: "toolbar" },
    h("button", { class: "primary", title: "Ctrl+Enter", onclick: run }, "Run"),
    cancel,
    status,
    examples,
  );
  fill(root, h("div", { class: "pile" }, editor, buttons, output), card("Tables", tables));
}
