// Taps gather in working-scores, until they are undone or frozen into client-outbox.
import { write, type Account, type Change, type Tap } from "./db.ts";
import { cleanNote, pack, randomId } from "./pack.ts";

/** How long every tap can be undone. */
export const gatherMs = 4000;
/** How long more taps can hold back the first. */
const longestGatherMs = 15_000;

export const oldestFirst = (taps: Tap[]): Tap[] => taps.sort((a, b) => a.at - b.at);

export async function addTaps(account: Account, sectionId: number, changes: Change[]): Promise<void> {
  const origin = { userId: account.userId, userName: account.name, sectionId, at: Date.now() };
  await write(async (tx) => {
    // The index keeps the order of changes that share a time.
    const id = randomId();
    const added = changes.map((change, i) =>
      tx.objectStore("working-scores").add({ ...change, ...origin, note: cleanNote(change.note), id: id + String(i).padStart(4, "0") }),
    );
    // Left to itself it would commit only after calling back, which a closing page never does.
    tx.commit();
    await Promise.all(added);
  });
}

/** Removes taps, and reports whether it was in time for all of them. */
export function undoTaps(taps: Tap[]): Promise<boolean> {
  return write(async (tx) => {
    const working = tx.objectStore("working-scores");
    const left = new Set(await working.getAllKeys());
    await Promise.all(taps.map((tap) => working.delete(tap.id)));
    return taps.every((tap) => left.has(tap.id));
  });
}

// A tap from the future means that the clock was put back.
const age = (tap: Tap, now: number): number => (tap.at > now ? Infinity : now - tap.at);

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
