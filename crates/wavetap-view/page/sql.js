// Read-only SQL over the recording's tables.

import { choose, remember, spanLink } from "./address.js";
import { ask } from "./ask.js";
import { fill, h } from "./dom.js";
import { amount, count, time } from "./format.js";
import { table } from "./table.js";
import { card, disclosure, failure, isAbort, note } from "./widgets.js";

/** A launch that was not timed adds nothing, and one of a sample adds for all that it stands for. */
const TOTAL = "round(sum((end_ns - start_ns) * coalesce(weight, 1)) FILTER (WHERE timing IS NOT 'untimed'))";
const MOST_KEPT_RESULTS = 8;

/** @type {Map<string, Rows>} The latest results, by their queries, so that Back need not run one again. */
const results = new Map();

const EXAMPLES = Object.entries({
  "Time by kernel": `SELECT name, count(*) AS launches,\n  ${TOTAL} AS total_ns\nFROM kernels\nGROUP BY name\nORDER BY total_ns DESC`,
  "Longest calls": "SELECT name, start_ns, end_ns, end_ns - start_ns AS ns\nFROM api_calls\nORDER BY ns DESC\nLIMIT 20",
  "Launch to start":
    "SELECT k.name, count(*) AS launches, round(avg(k.start_ns - c.start_ns)) AS mean_delay_ns\nFROM kernels k JOIN api_calls c USING (process, correlation_id)\nWHERE k.timing IS NOT 'untimed'\nGROUP BY k.name\nORDER BY mean_delay_ns DESC",
  "Kernel time by range": `SELECT r.name, count(*) AS kernels,\n  ${TOTAL} AS total_ns\nFROM kernels JOIN (SELECT DISTINCT process, stack_id, name FROM range_stacks) r USING (process, stack_id)\nGROUP BY r.name\nORDER BY total_ns DESC`,
});

/**
 * A `start_ns` leads to the span that it begins. A join has several, each with the `end_ns` of the same ordinal.
 * @param {string[]} columns
 * @param {(Exact | null)[]} row
 * @param {number} at
 */
function timelineLink(columns, row, at) {
  const placesOf = (/** @type {string} */ name) => columns.flatMap((title, place) => (title === name ? place : []));
  const [start, end] = [at, placesOf("end_ns")[placesOf("start_ns").indexOf(at)]].map((place) => String(row[place]));
  return [start, end].every((text) => /^-?\d+$/.test(text)) && spanLink({ start, end });
}

/** @param {Rows} result */
function resultTable({ columns, rows }) {
  return table(
    "result",
    rows,
    columns.map((title, at) => ({
      title,
      id: String(at),
      style: rows.some((row) => typeof row[at] === "string" && !/^-?\d{16,}$/.test(row[at])) ? "name" : undefined,
      key: (row) => row[at],
      cell: (row) => {
        const href = title === "start_ns" && timelineLink(columns, row, at);
        if (row[at] == null) return h("em", {}, "null");
        return href
          ? h("a", { href, title: "Show on the timeline" }, String(row[at]))
          : h("span", { title: row[at] }, String(row[at]));
      },
    })),
    { scrolls: true },
  );
}

/** @param {Visit} visit */
export function showSql({ root, recording, params, signal }) {
  /** @type {AbortController | undefined} */
  let running;
  signal.addEventListener("abort", () => running?.abort());
  addEventListener("keydown", ({ key }) => key === "Escape" && running?.abort(), { signal });

  /**
   * @param {string} text
   * @param {Rows} result
   * @param {string} took
   */
  function show(text, result, took = "") {
    const rows = amount(result.rows.length, "row");
    fill(status, (result.is_cut ? `The first ${rows}` : rows) + took);
    fill(
      output,
      card(
        ["Result", text !== editor.value && h("small", { class: "mono" }, text)],
        resultTable(result),
        result.is_cut && note(`\`wavetap query ${recording.argument} SQL\` gives every row.`),
      ),
    );
  }

  /** @param {string} text */
  async function answer(text) {
    running?.abort();
    const own = (running = new AbortController());
    const began = performance.now();
    cancel.disabled = false;
    fill(status, "Running…");
    try {
      const result = await ask("sql", { text }, own.signal);
      results.set(text, result);
      if (results.size > MOST_KEPT_RESULTS) results.delete([...results.keys()][0]);
      show(text, result, ` in ${time((performance.now() - began) * 1e6)}`);
    } catch (error) {
      if (running !== own) return;
      // A reload must not start again what was cancelled.
      if (!signal.aborted) choose({ ran: null });
      fill(status, isAbort(error) && "Cancelled");
      fill(output, !isAbort(error) && failure(error));
    }
    cancel.disabled = true;
  }

  function run(text = editor.value) {
    choose({ sql: editor.value, ran: text, "sort.result": null, "rows.result": null });
    return answer(text);
  }

  /** @param {string} text */
  function runExample(text) {
    editor.focus();
    editor.select();
    // Unlike setting the value, this can be undone.
    if (!document.execCommand("insertText", false, text)) editor.value = text;
    return run();
  }

  /** @param {KeyboardEvent} event */
  function onkeydown(event) {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) void run();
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
  const examples = EXAMPLES.map(([title, text]) =>
    h("button", { class: "link", onclick: () => runExample(text) }, title),
  );
  const tables = recording.tables.map(({ name, columns, rows }) =>
    disclosure(name, [h("code", {}, name), rows > 0 && h("small", {}, count(rows))], () => [
      h("p", { class: "mono" }, columns.join(", ")),
      h("button", { class: "link", onclick: () => run(`SELECT * FROM ${name} LIMIT 100`) }, "Show rows"),
    ]),
  );
  const buttons = h(
    "div",
    { class: "toolbar" },
    h("button", { class: "primary", title: "Ctrl+Enter", onclick: () => run() }, "Run"),
    cancel,
    status,
    examples,
  );
  fill(root, h("div", { class: "pile" }, editor, buttons, output), card("Tables", tables));
  const ran = params.get("ran");
  if (ran == null) return;
  const kept = results.get(ran);
  if (kept) show(ran, kept);
  else void answer(ran);
}
