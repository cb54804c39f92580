// All of the page's state is in the address's fragment, so an address restores a view.

/** @typedef {Record<string, string | number | bigint | null | undefined>} Params */

/** Browsers ignore a page that rewrites its address with every frame. */
const WRITE_DELAY_MS = 200;

let current = new URLSearchParams();
let timer = 0;

/** @param {Params} params */
export function link(params) {
  const given = Object.entries(params).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** Takes up the address, after the user has gone to another. */
export function read() {
  clearTimeout(timer);
  current = new URLSearchParams(location.hash.slice(1));
  return new URLSearchParams(current);
}

/** The address of what is shown, which the browser may not have yet. */
export const shown = () => `#${current}`;

let replaced = "";

/** Gives the browser the address now. */
export function flush() {
  clearTimeout(timer);
  // If it differs, the user has just gone elsewhere.
  if (timer && location.hash === replaced) history.replaceState(null, "", shown());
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

/** @param {string} href */
export function go(href) {
  flush();
  location.hash = href;
}

/**
 * @param {URLSearchParams} params
 * @param {string} key
 */
export function integer(params, key) {
  const text = params.get(key) ?? "";
  return /^-?\d{1,20}$/.test(text) ? BigInt(text) : null;
}
