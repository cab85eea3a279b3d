// Each tap is an award of its own, and a leader thinks of a burst's taps on one patrol as one.
import { signed } from "../data/words.ts";
import type { Item } from "./lines.tsx";

/** Items share a line if they have the same key. One with a reason keeps its own, and an undo quotes that after a dot. */
function keyOf({ id, burst, patrolId, who, icon, note, undoes, undone, undo }: Item): string {
  const hasReason = undoes ? note.includes("·") : note !== "";
  return !burst || hasReason ? id : [burst, patrolId, who, icon, undoes, undone, Boolean(undo)].join();
}

function sum(items: Item[]): Item[] {
  const [newest] = items;
  const oldest = items[items.length - 1];
  const points = items.reduce((total, item) => total + item.points, 0);
  if (!newest || !oldest || newest === oldest || points === 0) return items;
  // The totals around the taps are shown only if nothing else came between them.
  const before = items.map(({ totals }) => totals?.[0] ?? NaN).reverse().find((total) => items.some(({ totals }) => totals?.[1] === total + points));
  const undo: Item["undo"] = (...args) => Promise.all(items.flatMap((item) => item.undo?.(...args) ?? [])).then(() => undefined);
  const note = newest.undoes ? `Undo of ${signed(-points)}` : "";
  return [{ ...newest, id: oldest.id, points, note, totals: before === undefined ? undefined : [before, before + points], undo: newest.undo && undo }];
}

/** Adds up the items, which are newest first, that share a line. */
export function byBurst(items: Item[]): Item[] {
  const lines = new Map<string, Item[]>();
  for (const item of items) lines.set(keyOf(item), [...(lines.get(keyOf(item)) ?? []), item]);
  return [...lines.values()].flatMap(sum);
}
