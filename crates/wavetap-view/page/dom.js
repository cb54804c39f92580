// Builds elements. Text only ever becomes text nodes and attribute values, never markup.

/** @typedef {Record<string, string | number | boolean | null | undefined | Record<string, string> | ((event: any) => unknown)>} Attributes */

/**
 * Spells out control characters, and those that would reorder a line.
 * @param {string} text
 */
export function visible(text) {
  const spell = (/** @type {string} */ c) => `\\u{${c.charCodeAt(0).toString(16)}}`;
  return text.replace(/(?![\n\t])[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, spell);
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  return child ? [typeof child === "string" ? visible(child) : child] : [];
}

/**
 * Replaces an element's children.
 * @param {Element} parent
 * @param {...Child} children
 */
export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const node of nodes(children)) parent.append(node);
}

/**
 * @template {HTMLElement | SVGElement} E
 * @param {E} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function dress(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (typeof value === "object") Object.assign(element.style, value);
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  fill(element, children);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function h(tag, attributes = {}, ...children) {
  return dress(document.createElement(tag), attributes, children);
}

/**
 * @template {keyof SVGElementTagNameMap} T
 * @param {T} tag
 * @param {Attributes} attributes
 * @param {...Child} children
 */
export function svg(tag, attributes = {}, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * Whether a key press is for the page as a whole.
 * @param {KeyboardEvent} event
 */
export function isShortcut(event) {
  const isTyping = event.target instanceof Element && event.target.matches("input, textarea, select, dialog *");
  return !isTyping && !event.ctrlKey && !event.metaKey && !event.altKey;
}

/**
 * Gives an element the keys, unless the page is in a frame and the user is working outside it.
 * @param {HTMLElement} element
 */
export function takeFocus(element) {
  if (window === top || document.hasFocus()) element.focus({ preventScroll: true });
}
