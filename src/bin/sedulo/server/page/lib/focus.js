// Keeps the user's place: the keyboard's focus when its element goes, and the scroll position across Back and Forward.

/** When the focused element is removed, focuses the nearest region around it that is still there. */
export function keepFocus() {
  /** @type {EventTarget[]} */
  let path = [];
  addEventListener("focusin", (event) => (path = event.composedPath()));
  new MutationObserver(() => {
    const [focused, ...around] = path.filter((target) => target instanceof HTMLElement);
    if (!focused || focused.isConnected || document.activeElement !== document.body) return;
    const region = around.find((element) => element.isConnected && element.hasAttribute("tabindex"));
    (region ?? document.querySelector("main"))?.focus({ preventScroll: true });
  }).observe(document.body, { childList: true, subtree: true });
}

/** The scroll position of each entry in the tab's history. @type {Map<number, number>} */
const positions = new Map();
let shownEntry = 0;

history.scrollRestoration = "manual";
addEventListener("hashchange", () => positions.set(shownEntry, scrollY));

/** Scrolls a view that has just been drawn to where the user left it, or to its top if the visit is new. */
export function restorePosition() {
  shownEntry = history.state?.entry ?? Math.random();
  history.replaceState({ entry: shownEntry }, "");
  scrollTo(0, positions.get(shownEntry) ?? 0);
}
