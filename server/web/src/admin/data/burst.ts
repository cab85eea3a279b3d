// A burst is a series of taps with no pause of undoMs. Each tap is sent at once, so that boards
// show it. The server holds the burst back from OSM meanwhile, and the dock offers to undo it tap by tap.
import { undoMs } from "./pace.ts";
import type { Entry } from "./store/db.ts";
import { randomId } from "./store/pack.ts";
import { update, type State } from "./state.ts";

let name: string | undefined;
let timer: ReturnType<typeof setTimeout> | undefined;

export function endBurst(): void {
  clearTimeout(timer);
  name = undefined;
  update({ undoable: [] });
}

/** Starts a burst, or keeps the present one going for another undoMs, and returns its name. */
export function keepBurst(): string {
  clearTimeout(timer);
  timer = setTimeout(endBurst, undoMs);
  return (name ??= randomId());
}

/** Returns the entries that the dock's Undo would take back, which are several if a form awarded to several patrols. */
export const lastAction = ({ undoable, account }: State): Entry[] => (undoable[undoable.length - 1] ?? []).filter(({ userId }) => userId === account?.userId);
