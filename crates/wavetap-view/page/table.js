// A table that sorts by any column, and shows its rows a page at a time.

import { fill, h } from "./dom.js";
import { count } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => number | string | null | undefined} [key] what it sorts by
 * @property {"name" | "text" | "wrap"} [style] a number's, unless this is given
 * @property {string} [hint]
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} key
 * @param {(value: number | null | undefined) => string} format
 * @returns {Column<Row>}
 */
export function figure(title, key, format) {
  return { title, key, cell: (row) => format(key(row)) };
}

/**
 * Rows that lack the value come last, whichever way it is sorted.
 * @template Row
 * @param {Row[]} rows
 * @param {NonNullable<Column<Row>["key"]>} key
 * @param {number} direction
 */
function sorted(rows, key, direction) {
  const keyed = rows.map((row) => ({ row, value: key(row) }));
  keyed.sort(({ value: a }, { value: b }) => {
    if (a == null || b == null) return Number(a == null) - Number(b == null);
    const areTexts = typeof a === "string" && typeof b === "string";
    return direction * (areTexts ? a.localeCompare(b, "en", { numeric: true }) : Number(a) - Number(b));
  });
  return keyed.map(({ row }) => row);
}

/**
 * @template Row
 * @param {Row[]} rows
 * @param {Column<NoInfer<Row>>[]} columns
 * @param {object} options
 * @param {number} [options.page] how many rows to show at first
 * @param {string | null} [options.sort] a column's title, after a minus if it descends
 * @param {(sort: string) => void} [options.onSort]
 */
export function table(rows, columns, { page = 100, sort, onSort } = {}) {
  const body = h("tbody");
  const more = h("button", { class: "more", onclick: () => show(Math.max(100, body.childElementCount * 2)) });

  /** @param {number} most */
  function show(most) {
    const descends = sort?.startsWith("-");
    const chosen = columns.find(({ title }) => title === sort?.replace(/^-/, ""));
    const ordered = chosen?.key ? sorted(rows, chosen.key, descends ? -1 : 1) : rows;
    headers.forEach((header, at) => {
      header.ariaSort = columns[at] !== chosen ? null : descends ? "descending" : "ascending";
    });
    const cells = (/** @type {Row} */ row) => columns.map(({ cell, style }) => h("td", { class: style }, cell(row)));
    fill(
      body,
      ordered.slice(0, most).map((row) => h("tr", {}, cells(row))),
    );
    more.hidden = most >= rows.length;
    fill(more, `Show more (${count(rows.length - most)} left)`);
  }

  /** @param {Column<Row>} column */
  function sortBy({ title, style }) {
    const [first, second] = style ? [title, `-${title}`] : [`-${title}`, title];
    sort = sort === first ? second : first;
    onSort?.(sort);
    show(body.childElementCount);
  }

  const headers = columns.map((column) => {
    const title = column.key ? h("button", { onclick: () => sortBy(column) }, column.title) : column.title;
    return h("th", { class: column.style, scope: "col", title: column.hint }, title);
  });
  // A button for a row or two would take as much room as they do.
  show(rows.length <= page + 2 ? rows.length : page);
  return h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headers)), body), more);
}
