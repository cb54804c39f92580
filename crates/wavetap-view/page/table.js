// A table that sorts by any column, and shows its rows a page at a time. The address keeps both.

import { choose, param } from "./address.js";
import { fill, h } from "./dom.js";
import { count } from "./format.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {string} [id] what tells it from the others, if its title does not
 * @property {(row: Row) => Child} cell
 * @property {(row: Row) => number | string | null | undefined} [key] what it sorts by
 * @property {"name" | "text" | "wrap"} [style] a number's, unless this is given. A name is cut to fit
 * @property {string} [hint]
 */

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | null | undefined} key
 * @param {(value: number | null | undefined) => Child} format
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
    return direction * (areTexts ? a.localeCompare(b, "en", { numeric: true }) : Number(a) - Number(b) || 0);
  });
  return keyed.map(({ row }) => row);
}

/**
 * Where a table's columns do not fit side by side, each row takes several lines, so that no figure is out of sight.
 * @param {HTMLElement} frame
 */
function foldWhenNarrow(frame) {
  const fit = () => {
    frame.classList.remove("folded");
    frame.classList.toggle("folded", frame.scrollWidth > frame.clientWidth);
  };
  // It has no height, so folding does not resize it again.
  new ResizeObserver(fit).observe(frame.appendChild(h("div")));
  return fit;
}

/**
 * @template Row
 * @param {string} name what tells it from the tab's other tables
 * @param {Row[]} rows
 * @param {Column<NoInfer<Row>>[]} columns
 * @param {object} options
 * @param {number} [options.page] how many rows to show at first
 * @param {string | null} [options.sort] a column's id, after a minus if it descends
 * @param {boolean} [options.scrolls] whether it scrolls sideways, and never folds
 */
export function table(name, rows, columns, { page = 100, sort, scrolls = false } = {}) {
  const [sortKey, rowsKey] = [`sort.${name}`, `rows.${name}`];
  const idOf = (/** @type {Column<Row>} */ { id, title }) => id ?? title;
  sort = param(sortKey) ?? sort;

  /** @param {number} most */
  function show(most) {
    const descends = sort?.startsWith("-");
    const chosen = columns.find((column) => idOf(column) === sort?.replace(/^-/, ""));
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
    if (frame.isConnected) fit?.();
  }

  function showMore() {
    const most = Math.max(100, body.childElementCount * 2);
    choose({ [rowsKey]: most });
    show(most);
  }

  /** @param {Column<Row>} column */
  function sortBy(column) {
    const [ascending, descending] = [idOf(column), `-${idOf(column)}`];
    const [first, second] = column.style ? [ascending, descending] : [descending, ascending];
    sort = sort === first ? second : first;
    choose({ [sortKey]: sort });
    show(body.childElementCount);
  }

  const headers = columns.map((column) => {
    const title = column.key ? h("button", { onclick: () => sortBy(column) }, column.title) : column.title;
    return h("th", { class: column.style, scope: "col", title: column.hint }, title);
  });
  const body = h("tbody");
  const more = h("button", { class: "more", onclick: showMore });
  const frame = h("div", { class: "table" }, h("table", {}, h("thead", {}, h("tr", {}, headers)), body), more);
  const fit = scrolls ? null : foldWhenNarrow(frame);
  // A button for a row or two would take as much room as they do.
  show(Number(param(rowsKey)) || (rows.length <= page + 2 ? rows.length : page));
  return frame;
}
