// Taps gather in working-scores, until they are undone or frozen: turned into
// submissions in client-outbox, which can no longer change.
import { gatherMs } from "../pace.ts";
import { stamp } from "./age.ts";
import { write, type Account, type Change, type Origin, type Tap } from "./db.ts";
import { cleanNote, pack, randomId } from "./pack.ts";

/** Each tap restarts the wait for Undo, but no tap waits longer than this. */
const longestGatherMs = 15_000;
const indexDigits = 4;

/** The page's own timer breaks a tie, since the order in which taps are stored is that of their random ids. */
export const oldestFirst = (taps: Tap[]): Tap[] => taps.sort((a, b) => a.made.at - b.made.at || (a.made.uptime ?? 0) - (b.made.uptime ?? 0));

export function originOf({ userId, name, contact, pass }: Account, sectionId: number): Origin {
  return { userId, userName: name, sectionId, made: stamp(contact), passLimit: pass?.limit };
}

export async function addTaps(account: Account, sectionId: number, changes: Change[]): Promise<void> {
  const origin = originOf(account, sectionId);
  await write(async (tx) => {
    // The changes of one action share the start of their ids. The index at the end keeps their order.
    const id = randomId();
    const added = changes.map((change, i) =>
      tx.objectStore("working-scores").add({ ...change, ...origin, note: cleanNote(change.note), id: id + String(i).padStart(indexDigits, "0") }),
    );
    // A transaction otherwise commits only after its callbacks have run, and a page that is closing never runs them.
    tx.commit();
    await Promise.all(added);
  });
}

/** Returns the taps of the newest action, which are several if the form awarded to several patrols. */
export function lastAction(taps: Tap[]): Tap[] {
  const action = taps[taps.length - 1]?.id.slice(0, -indexDigits);
  return taps.filter(({ id }) => id.slice(0, -indexDigits) === action);
}

/** Removes taps, and reports whether it was in time. The action before them can then be undone for a whole gatherMs. */
export function undoTaps(taps: Tap[]): Promise<boolean> {
  return write(async (tx) => {
    const working = tx.objectStore("working-scores");
    const stored = oldestFirst(await working.getAll());
    const others = stored.filter(({ id }) => !taps.some((tap) => tap.id === id));
    await Promise.all([...taps.map((tap) => working.delete(tap.id)), ...lastAction(others).map((tap) => working.put({ ...tap, offeredAt: Date.now() }))]);
    return others.length < stored.length;
  });
}

function age({ made, offeredAt = made.at }: Tap, now: number): number {
  // A tap from the future means that the clock was put back.
  return offeredAt > now ? Infinity : now - offeredAt;
}

/** Returns how long these taps, of which there must be one, have left to gather. */
export function timeToFreeze(taps: Tap[], now: number): number {
  const ages = taps.map((tap) => age(tap, now));
  return Math.max(0, Math.min(gatherMs - Math.min(...ages), longestGatherMs - Math.max(...ages)));
}

/** Moves the taps that are due, or all of them, to the outbox. It reports whether there were any. */
export function freeze(which: "due" | "all"): Promise<boolean> {
  return write(async (tx) => {
    const working = tx.objectStore("working-scores");
    let taps = oldestFirst(await working.getAll());
    const now = Date.now();
    if (which === "due") taps = timeToFreeze(taps, now) > 0 ? [] : taps.filter((tap) => age(tap, now) >= gatherMs);
    await Promise.all([...pack(taps).map((entry) => tx.objectStore("client-outbox").add(entry)), ...taps.map((tap) => working.delete(tap.id))]);
    return taps.length > 0;
  });
}
