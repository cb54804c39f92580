// All of the page's state is in the address's fragment, so an address restores a view.

/** @typedef {Record<string, string | number | bigint | null | undefined>} Params */

/** Browsers ignore a page that rewrites its address with every frame. */
const WRITE_DELAY_MS = 200;

let current = new URLSearchParams();
let timer = 0;
/** @type {Map<string, string>} The address at which the user left each tab. */
const left = new Map();

/** @param {Params} params */
export function link(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** Takes up the address, after the user has gone to another. */
export function read() {
  clearTimeout(timer);
  timer = 0;
  // One kernel's page is not where the tab of all kernels was left.
  if (!current.has("kernel")) left.set(current.get("tab") ?? "overview", shown());
  current = new URLSearchParams(location.hash.slice(1));
  return new URLSearchParams(current);
}

/** The address of what is shown, which the browser may not have yet. */
const shown = () => `#${current}`;

/** @param {string} key */
export const param = (key) => current.get(key);

/**
 * Leads back to a tab as the user left it.
 * @param {string} tab
 */
export const backTo = (tab) => link({ ...Object.fromEntries(new URLSearchParams(left.get(tab)?.slice(1))), tab });

let replaced = "";

/** Gives the browser the address now. */
export function flush() {
  clearTimeout(timer);
  // If it differs, the user has just gone elsewhere.
  if (timer && location.hash === replaced) history.replaceState(null, "", new URL(shown(), location.href));
  timer = 0;
}

/**
 * Notes a change within a tab, adding nothing to the history.
 * @param {Params} params
 */
export function remember(params) {
  current = new URLSearchParams(link({ ...Object.fromEntries(current), ...params }).slice(1));
  replaced = location.hash;
  clearTimeout(timer);
  timer = setTimeout(flush, WRITE_DELAY_MS);
}

/**
 * Notes a single choice, which Back or a reload may follow at once.
 * @param {Params} params
 */
export function choose(params) {
  remember(params);
  flush();
}

/** @param {string} href */
export function go(href) {
  flush();
  location.hash = href;
}

/**
 * Follows one of the page's own links. In a notebook's frame, the browser would take it to be the notebook's.
 * @param {MouseEvent} click
 */
export function follow(click) {
  const href = click.target instanceof Element && click.target.closest("a[href^='#']")?.getAttribute("href");
  if (!href || click.defaultPrevented || click.ctrlKey || click.metaKey || click.shiftKey) return;
  click.preventDefault();
  go(href);
}

/**
 * Leads to a span of the timeline, selected and with some room around it.
 * @param {{start: Exact | bigint, end: Exact | bigint}} span
 * @param {Params} more
 */
export function spanLink({ start, end }, more = {}) {
  const [from, to] = [BigInt(start), BigInt(end)];
  return link({ tab: "timeline", start: from - (to - from) / 4n, span: ((to - from) * 3n) / 2n, from, to, ...more });
}

/**
 * Leads to the events that have exactly this name.
 * @param {Kind} kind
 * @param {string} name
 */
export const eventsLink = (kind, name) => link({ tab: "timeline", search: `"${name}"`, kind });

/**
 * @param {URLSearchParams} params
 * @param {string} key
 */
export function integer(params, key) {
  const text = params.get(key) ?? "";
  return /^-?\d{1,20}$/.test(text) ? BigInt(text) : null;
}
