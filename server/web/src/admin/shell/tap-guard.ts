// The second half of a double tap lands on whatever is under the finger by then.
// So a control ignores taps for a moment after it appears, moves, is uncovered
// or is tapped. It does so through `data-settling`, which the style sheet turns
// into `pointer-events: none`: keyboards and screen readers are not held up.
import { settleMs } from "../data/pace.ts";

const controls = "a, button, input, label, select";

/** Where each control that can be tapped was when the page last changed. */
let places = new Map<Element, string>();
const timers = new WeakMap<Element, ReturnType<typeof setTimeout>>();
let lastTap: { control: Element | null; x: number; y: number; at: number } | undefined;

function settle(control: Element): void {
  control.setAttribute("data-settling", "");
  clearTimeout(timers.get(control));
  timers.set(
    control,
    setTimeout(() => control.removeAttribute("data-settling"), settleMs),
  );
}

/** Uses offsets, which scrolling does not change, since a leader who scrolls expects the controls to move. */
function placeOf(control: HTMLElement): string {
  let [x, y] = [0, 0];
  for (let box: Element | null = control; box instanceof HTMLElement; box = box.offsetParent) {
    x += box.offsetLeft;
    y += box.offsetTop;
  }
  return `${x} ${y}`;
}

const overlap = (a: DOMRect, b: DOMRect): boolean => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;

/** Leaves out the controls behind a modal dialog or a passing message, so that they count as new when it goes. */
function reachable(): HTMLElement[] {
  const dialog = document.querySelector("dialog[open]");
  const cover = dialog ? undefined : document.querySelector(".toast")?.getBoundingClientRect();
  return Array.from((dialog ?? document).querySelectorAll<HTMLElement>(controls)).filter((control) => !cover || !overlap(cover, control.getBoundingClientRect()));
}

function settleWhatMoved(): void {
  const before = places;
  places = new Map(reachable().map((control) => [control, placeOf(control)]));
  for (const [control, place] of places) if (before.get(control) !== place) settle(control);

  // A control can also come under the finger without moving, when the app scrolls or a notice goes.
  if (!lastTap || performance.now() - lastTap.at > settleMs) return;
  const under = document.elementFromPoint(lastTap.x, lastTap.y)?.closest(controls);
  if (under && under !== lastTap.control) settle(under);
}

function onClick({ target, clientX, clientY, detail }: MouseEvent): void {
  // A click that no pointer made has a count of 0.
  if (!(target instanceof Element) || detail === 0) return;
  lastTap = { control: target.closest(controls), x: clientX, y: clientY, at: performance.now() };
  const pressed = target.closest("a, button, label");
  // Repeats on +5 are meant, and a double tap in a text field selects a word.
  if (!pressed || pressed.matches("[data-repeats]") || pressed.querySelector("select, input:not([type=checkbox]):not([type=radio])")) return;
  settle(pressed);
}

export function guardTaps(): void {
  new MutationObserver(settleWhatMoved).observe(document.body, { subtree: true, childList: true, characterData: true, attributeFilter: ["open", "class"] });
  addEventListener("resize", settleWhatMoved);
  addEventListener("click", onClick, true);
}
