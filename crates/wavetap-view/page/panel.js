// The panel under the tracks, whose height the user can change.

import { choose, param } from "./address.js";
import { fill, h } from "./dom.js";
import { drag } from "./drag.js";

const LEAST_PIXELS = 60;
const KEY_PIXELS = 40;

export class Panel {
  contents = h("div", { class: "contents" });

  /** @param {() => void} onClose */
  constructor(onClose) {
    const edge = h("div", {
      class: "edge",
      role: "separator",
      tabindex: 0,
      title: "Drag to resize",
      "aria-label": "Resize the panel",
      onpointerdown: (press) => {
        const before = this.element.offsetHeight;
        const follow = (/** @type {PointerEvent} */ move) => this.#resize(before + press.clientY - move.clientY);
        drag(press, follow, () => this.#keepHeight());
      },
      onkeydown: (event) => {
        if (event.key !== "ArrowUp" && event.key !== "ArrowDown") return;
        this.#resize(this.element.offsetHeight + (event.key === "ArrowUp" ? KEY_PIXELS : -KEY_PIXELS));
        this.#keepHeight();
      },
    });
    const close = h("button", { class: "close", title: "Close (Esc)", "aria-label": "Close", onclick: onClose }, "×");
    /** @type {HTMLElement} */
    this.element = h("aside", { class: "panel", hidden: true, "aria-label": "Selection" }, edge, close, this.contents);
    if (Number(param("panel")) > 0) this.#resize(Number(param("panel")));
  }

  /**
   * The style sheet keeps it from taking all of the window.
   * @param {number} pixels
   */
  #resize(pixels) {
    this.element.style.height = `${Math.max(LEAST_PIXELS, pixels)}px`;
  }

  #keepHeight() {
    choose({ panel: this.element.offsetHeight });
  }

  get hasFocus() {
    return this.element.contains(document.activeElement);
  }

  /** @param {Child} contents */
  show(contents) {
    this.element.hidden = false;
    fill(this.contents, contents);
  }

  hide() {
    this.element.hidden = true;
  }
}
