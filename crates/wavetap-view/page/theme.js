// Light or dark: the system's choice, until the user makes one.

import { fill, h } from "./dom.js";

const KEY = "wavetap-theme";

/**
 * A browser may refuse the page any storage, as it does in a notebook's frame.
 * @template T
 * @param {(storage: Storage) => T} use
 */
function withStorage(use) {
  try {
    return use(localStorage);
  } catch {
    return null;
  }
}

export function themeButton() {
  const system = matchMedia("(prefers-color-scheme: dark)");
  const systemTheme = () => (system.matches ? "dark" : "light");
  let chosen = withStorage((storage) => storage.getItem(KEY));

  function apply() {
    const theme = chosen ?? systemTheme();
    document.documentElement.dataset.theme = theme;
    fill(button, theme === "dark" ? "Light" : "Dark");
    dispatchEvent(new Event("themechange"));
  }

  function toggle() {
    const theme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
    // Going back to the system's theme follows the system again.
    chosen = theme === systemTheme() ? null : theme;
    withStorage((storage) => (chosen ? storage.setItem(KEY, chosen) : storage.removeItem(KEY)));
    apply();
  }

  const button = h("button", { onclick: toggle, title: "Change the theme (T)", id: "theme" });
  system.addEventListener("change", apply);
  apply();
  return button;
}
