// Finds text that cannot be read, on whatever the page shows. It knows no screen's markup.
import type { Page } from "@playwright/test";
import { expect } from "../demo.ts";

/** WCAG 2.2's resize text (1.4.4), by the text's size and by zoom, and its reflow (1.4.10). */
const views = {
  "text-200": { width: 360, height: 640, text: "200%" },
  "zoom-200": { width: 180, height: 320, text: "" },
  "zoom-400": { width: 320, height: 256, text: "" },
};

/** Runs in the page. It looks at the open dialog, or else at everything. */
function findIllegible(): string[] {
  const root = document.querySelector("dialog[open]") ?? document.body;
  const found = new Set<string>();
  const report = (fault: string, text: string): unknown => found.add(`${fault}: ${text.trim().slice(0, 50)}`);
  const around = (element: Element | null): Element[] => (element && root.contains(element) ? [element, ...around(element.parentElement)] : []);
  const shown = (element: Element): boolean => element.checkVisibility({ opacityProperty: true }) && !element.closest(".unseen, noscript");
  function boxesOf(node: Text, from = 0, to = node.length): DOMRect[] {
    const range = new Range();
    range.setStart(node, from);
    range.setEnd(node, to);
    // A font's box is taller than its letters, and than a tight line.
    return [...range.getClientRects()].filter(({ width }) => width > 0).map(({ x, y, width, height }) => new DOMRect(x + 1, y + height / 4, width - 2, height / 2));
  }

  /** Whether a box leaves the screen sideways, or leaves an element that hides or frames it. What scrolls down can be reached. */
  function cut(box: DOMRect, parents: Element[]): boolean {
    let scrolls = false;
    for (const parent of parents) {
      const { overflowY, backgroundColor, borderLeftWidth, display, position } = getComputedStyle(parent);
      scrolls ||= overflowY === "auto";
      const frames = display !== "contents" && (overflowY !== "visible" || backgroundColor !== "rgba(0, 0, 0, 0)" || borderLeftWidth !== "0px" || parent.matches("a, button"));
      const edge = parent.getBoundingClientRect();
      if (frames && (box.left < edge.left || box.right > edge.right || (!scrolls && (box.top < edge.top || box.bottom > edge.bottom)))) return true;
      if (position === "fixed") break;
    }
    return box.left < 0 || box.right > innerWidth;
  }

  const lines: { box: DOMRect; text: string; layer?: Element }[] = [];
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const node = walker.currentNode as Text;
    const parents = around(node.parentElement);
    if (!node.data.trim() || !parents[0] || !shown(parents[0])) continue;
    const layer = parents.find((parent) => /fixed|sticky|auto/.test(getComputedStyle(parent).position + getComputedStyle(parent).overflowY));
    for (const box of boxesOf(node)) {
      if (cut(box, parents)) report("cut off", node.data);
      lines.push({ box, text: node.data, layer });
    }
    // A longer word may be wider than the screen, and an address may break anywhere.
    for (const { 0: word, index } of node.data.matchAll(/(?<![^\s(])[−+]?[\p{L}\d]{2,10}(?=[.,:?…)]?(\s|$))/gu)) {
      if (new Set(boxesOf(node, index, index + word.length).map(({ top }) => Math.round(top))).size > 1) report("split over lines", word);
    }
  }
  for (const [i, a] of lines.entries()) {
    const under = lines.slice(0, i).find((b) => a.layer === b.layer && a.box.left < b.box.right && b.box.left < a.box.right && a.box.top < b.box.bottom && b.box.top < a.box.bottom);
    if (under) report(`on top of "${under.text}"`, a.text);
  }

  // A field scrolls its own text, so it need only show the first ten characters.
  for (const field of root.querySelectorAll<HTMLInputElement | HTMLSelectElement>("select, input:not([type=checkbox], [type=radio], [type=file])")) {
    if (!shown(field)) continue;
    const text = (field instanceof HTMLSelectElement ? (field.selectedOptions[0]?.text ?? "") : field.value || "000").slice(0, 10);
    const copy = field instanceof HTMLSelectElement ? document.createElement("select") : Object.assign(document.createElement("input"), { type: field.type, max: field.max, value: text });
    if (copy instanceof HTMLSelectElement) copy.add(new Option(text));
    const { font, padding, border } = getComputedStyle(field);
    Object.assign(copy.style, { font, padding, border, position: "fixed", maxWidth: "none", fieldSizing: "content" });
    const needs = document.body.appendChild(copy).offsetWidth;
    copy.remove();
    if (needs > field.offsetWidth + 1 || cut(field.getBoundingClientRect(), around(field.parentElement))) report("too narrow a field", text);
  }

  const scroller = around(root.querySelector("main")).find((element) => getComputedStyle(element).overflowY === "auto");
  if (scroller && scroller.clientHeight < innerHeight / 2) report("the screen has under half of the height", document.title);
  return [...found];
}

export const illegible = (page: Page): Promise<string[]> => page.evaluate(findIllegible);

async function show(page: Page, { width, height, text }: { width: number; height: number; text: string }): Promise<void> {
  await page.setViewportSize({ width, height });
  await page.evaluate((size) => {
    document.documentElement.style.fontSize = size;
    // The browser would send this only with its next frame.
    dispatchEvent(new Event("resize"));
  }, text);
}

/** Checks the page with large text and zoomed in. With SCREENSHOTS set to a folder, it saves a picture of each, and a tall one that shows what scrolls. */
export async function inspectLarge(page: Page, name: string): Promise<void> {
  const [size, folder] = [page.viewportSize(), process.env.SCREENSHOTS];
  for (const [kind, view] of Object.entries(views)) {
    await show(page, view);
    expect.soft(await illegible(page), `${name} at ${kind}`).toEqual([]);
    if (folder) await page.screenshot({ path: `${folder}/${name}-${kind}.png` });
  }
  if (folder) {
    await show(page, { ...views["text-200"], height: 2000 });
    await page.screenshot({ path: `${folder}/${name}-text-200-tall.png` });
  }
  if (size) await show(page, { ...size, text: "" });
}
