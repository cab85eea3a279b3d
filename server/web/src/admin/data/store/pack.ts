import { gameSection } from "../game.ts";
import type { Change, Entry, Tap } from "./db.ts";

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

/** Adds up each patrol's taps that have no note, as far as the limit on an award allows. */
export function merge(taps: Tap[]): Tap[] {
  const merged: Tap[] = [];
  const open = new Map<string, Tap>();
  for (const tap of taps) {
    const key = `${tap.userId} ${tap.sectionId} ${tap.patrolId}`;
    const sum = tap.note ? undefined : open.get(key);
    if (sum && Math.abs(sum.points + tap.points) <= (tap.passLimit ?? maxPoints)) {
      sum.points += tap.points;
      continue;
    }
    const copy = { ...tap };
    merged.push(copy);
    if (!tap.note) open.set(key, copy);
  }
  return merged.filter((tap) => tap.points !== 0);
}

/** Turns taps into as few submissions as the server's limits allow. */
export function pack(taps: Tap[]): Entry[] {
  const entries: Entry[] = [];
  const open = new Map<string, { entry: Entry; bytes: number }>();
  for (const { userId, userName, sectionId, made, passLimit, patrolId, patrolName, points, note } of merge(taps)) {
    const change: Change = { patrolId, patrolName, points, note };
    const bytes = new TextEncoder().encode(JSON.stringify(change)).length;
    // A game team that has been deleted gets its whole submission refused, so each has its own.
    const group = `${userId} ${sectionId} ${sectionId === gameSection ? patrolId : ""}`;
    let last = open.get(group);
    if (!last || last.entry.changes.length === maxChanges || last.bytes + bytes > maxBytes) {
      last = { entry: { key: randomId(), userId, userName, sectionId, made, passLimit, changes: [], tries: 0, queued: false }, bytes: 0 };
      open.set(group, last);
      entries.push(last.entry);
    }
    last.entry.changes.push(change);
    last.bytes += bytes;
  }
  return entries;
}
