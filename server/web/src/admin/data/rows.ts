import type { Change } from "./store/db.ts";
import { changesOf } from "./store/undo.ts";
import { snapshotOf, unsent, type State } from "./state.ts";
import type { Colour, Patrol } from "./types.ts";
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
