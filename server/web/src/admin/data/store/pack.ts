import { gameSection } from "../game.ts";
import type { Entry } from "./db.ts";

// The server's limits on a submission.
export const maxPoints = 1000;
export const maxNoteLength = 200;
const maxChanges = 100;
const maxBytes = 60_000;

/** Returns a note that the server will take. */
export function cleanNote(note: string): string {
  return Array.from(note.replace(/\p{Cc}+/gu, " ").trim()).slice(0, maxNoteLength).join("");
}

/** Makes an id that is unique everywhere. crypto.randomUUID is absent on plain http. */
export function randomId(): string {
  return Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
}

/** A game team that has been deleted gets its whole submission refused, so each has its own. */
const groupOf = ({ userId, sectionId, burst, changes }: Entry): string => [userId, sectionId, burst, sectionId === gameSection && changes[0]?.patrolId].join();

/** Returns the entries of the queue that can join an entry's submission, as far as the server's limits allow. */
export function companions(entry: Entry, queue: Entry[]): Entry[] {
  const joining = queue.filter((other) => !other.firstTry && other.burst && groupOf(other) === groupOf(entry));
  let [changes, bytes] = [0, 0];
  return (entry.firstTry ? [] : joining).filter((other) => {
    changes += other.changes.length;
    bytes += new TextEncoder().encode(JSON.stringify(other.changes)).length;
    return other !== entry && changes <= maxChanges && bytes <= maxBytes;
  });
}
