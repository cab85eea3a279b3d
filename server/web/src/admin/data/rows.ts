import type { Change, Entry } from "./store/db.ts";
import { changesOf } from "./store/undo.ts";
import { snapshotOf, unsent, type State } from "./state.ts";
import type { Colour, Patrol } from "./types.ts";
import { count } from "./words.ts";
import { colourPatrols } from "../../common/colours.ts";

/** A patrol as the leader sees it. */
export interface Row extends Patrol {
  colour: Colour;
  /** Counts each award once, wherever it is. */
  total: number;
  /** The sum of its awards on this phone, if it has any. */
  onPhone?: number;
}

/** Returns the leader's awards and undos that the server has not taken, in one section or in all. */
export function onPhone(s: State, sectionId?: number): Change[] {
  return unsent(s).filter((entry) => sectionId === undefined || entry.sectionId === sectionId).flatMap(changesOf);
}

/** Whether the server may have an entry, since it was sent and no answer came. */
export const mayHaveArrived = ({ tries }: Entry): boolean => tries > 0;

/** Counts the awards in entries, and calls unsent only those that the server cannot have. */
export function countHeld(entries: Entry[]): string {
  const part = (sent: boolean, noun: string): string[] => {
    const { length } = entries.filter((entry) => mayHaveArrived(entry) === sent).flatMap(changesOf);
    return length > 0 ? [count(length, noun)] : [];
  };
  return [...part(false, "unsent award"), ...part(true, "unconfirmed award")].join(" and ");
}

export function rowsOf(s: State): Row[] | undefined {
  const snapshot = snapshotOf(s);
  if (!snapshot?.patrols) return undefined;
  const sums = new Map<string, number>();
  for (const { patrolId, points } of onPhone(s, snapshot.sectionId)) sums.set(patrolId, (sums.get(patrolId) ?? 0) + points);
  return colourPatrols(snapshot.patrols, snapshot.settings?.patrolColors).map((patrol) => ({
    ...patrol,
    total: patrol.score + patrol.pendingDelta + (sums.get(patrol.id) ?? 0),
    onPhone: sums.get(patrol.id),
  }));
}
