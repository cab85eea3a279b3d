// When the control that has the focus leaves the page, a browser gives the focus
// to nothing, and someone with a keyboard or a screen reader loses their place.

/** The element that last took the focus, and then each one around it. */
let path: HTMLElement[] = [];

/** Focuses a new control with the same id, or else the nearest element that was around the old one. */
function refocus(): void {
  const [gone] = path;
  if (!gone || gone.isConnected || document.activeElement !== document.body) return;
  const heir = document.getElementById(gone.id) ?? path.find((element) => element.isConnected);
  path = [];
  if (!heir) return;
  if (heir.tabIndex < 0) heir.tabIndex = -1;
  heir.focus({ preventScroll: true });
}

export function keepFocus(): void {
  addEventListener("focusin", (event) => (path = event.composedPath().filter((target) => target instanceof HTMLElement)));
  new MutationObserver(refocus).observe(document.body, { subtree: true, childList: true });
}
