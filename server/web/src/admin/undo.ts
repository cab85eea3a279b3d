// An undo is an ordinary opposite award. Its note is all that ties it to the first.
import type { Change } from "./data/db.ts";
import { cleanNote } from "./data/pack.ts";
import { clock } from "./words.ts";

type Made = Change & { at: number };

export function opposite({ patrolId, patrolName, points, note, at }: Made): Change {
  return { patrolId, patrolName, points: -points, note: cleanNote(`Undo of ${clock(at)}${note && ` · ${note}`}`) };
}

export const isUndo = ({ note }: Change): boolean => note.startsWith("Undo of ");

/** Returns the awards that have been undone, from a list with the newest first. */
export function undone<T extends Made>(awards: T[]): Set<T> {
  const found = new Set<T>();
  awards.forEach((undo, i) => {
    if (!isUndo(undo)) return;
    const fitting = awards.slice(i + 1).filter((a) => a.patrolId === undo.patrolId && a.points === -undo.points && !isUndo(a) && !found.has(a));
    // The time in the note is the phone's, if the award had not reached the server yet.
    const match = fitting.find((a) => opposite(a).note === undo.note) ?? fitting[0];
    if (match) found.add(match);
  });
  return found;
}
