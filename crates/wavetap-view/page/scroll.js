// Keeps a tab's scroll in the address.

import { param, remember } from "./address.js";

/**
 * Scrolls to where the address says, again as each late part of the tab comes, and then follows the user.
 * @param {HTMLElement} root
 * @param {AbortSignal} signal
 */
export function keepScroll(root, signal) {
  const wanted = Number(param("scroll"));
  let isRestoring = true;
  const stopRestoring = () => {
    isRestoring = false;
    changes.disconnect();
  };
  // Tables take their final shape in the frame after they are added.
  const restore = () => {
    root.scrollTop = wanted;
    requestAnimationFrame(() =>
      setTimeout(() => {
        if (isRestoring) root.scrollTop = wanted;
        if (!root.querySelector("[aria-busy=true]")) stopRestoring();
      }),
    );
  };
  const changes = new MutationObserver(restore);
  changes.observe(root, { subtree: true, childList: true, attributeFilter: ["aria-busy"] });
  if (wanted > 0) restore();
  else stopRestoring();
  for (const type of ["wheel", "pointerdown", "keydown"]) {
    root.addEventListener(type, stopRestoring, { passive: true, signal });
  }
  const onScroll = () => isRestoring || remember({ scroll: Math.round(root.scrollTop) || null });
  root.addEventListener("scroll", onScroll, { signal });
}
