import { colourPatrols } from "../common/colours.ts";

/** The part of GET /api/v1/patrols that is shown, and kept across a reload. */
export interface Scores {
  section: { id: number; name: string };
  patrols: { id: string; name: string; score: number; pendingDelta: number; hasPending: boolean }[];
  settings: { patrolColors: Record<string, string> | null; patrolEmblems?: Record<string, string> };
  /** While `hidden`, `patrols` has only those revealed. Once that has begun, `lineup` has them all. */
  display?: { tonight: boolean; hidden: boolean; lineup?: { id: string; name: string }[] };
}

/** What each patrol has just been given points for, by its id. */
export type Reasons = Record<string, { points: number; note: string }>;

export interface Standing {
  id: string;
  name: string;
  /** Includes the points that have not reached OSM yet. */
  total: number;
  pending: boolean;
  colour: string;
  emblem?: string;
  /** Equal totals share a place. */
  place: number;
  /** Where it is drawn, from 0. */
  position: number;
}

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null;
}

export function isScores(value: unknown): value is Scores {
  const isPatrol = (p: unknown) =>
    isObject(p) && typeof p.id === "string" && typeof p.name === "string" && typeof p.score === "number" && typeof p.pendingDelta === "number";
  return (
    isObject(value) &&
    isObject(value.section) &&
    typeof value.section.name === "string" &&
    isObject(value.settings) &&
    Array.isArray(value.patrols) &&
    value.patrols.every(isPatrol) &&
    (value.display === undefined || (isObject(value.display) && (value.display.lineup === undefined || Array.isArray(value.display.lineup))))
  );
}

export const readReasons = (value: unknown): Reasons => (isObject(value) ? (value as Reasons) : {});

/** Returns every patrol of the section, also those that a reveal has not reached. */
export const lineup = (scores: Scores): { id: string; name: string }[] => scores.display?.lineup ?? scores.patrols;

/** Ranks the patrols that have scores, below any that are still hidden. It returns them in the server's order, which an award does not change. */
export function standings(scores: Scores): Standing[] {
  // Spare colours are dealt among all the patrols, so that none changes during a reveal.
  const colours = new Map(colourPatrols(lineup(scores), scores.settings.patrolColors).map(({ id, colour }) => [id, colour]));
  const all = scores.patrols.map(({ id, name, score, pendingDelta, hasPending }) => {
    return { id, name, total: score + pendingDelta, pending: hasPending, colour: colours.get(id) ?? "white", emblem: scores.settings.patrolEmblems?.[id], place: 0, position: 0 };
  });
  let position = lineup(scores).length - all.length;
  let above: Standing | undefined;
  for (const patrol of [...all].sort((a, b) => b.total - a.total)) {
    patrol.position = position++;
    patrol.place = above?.total === patrol.total ? above.place : position;
    above = patrol;
  }
  return all;
}

/** Returns the patrols in first place. During a reveal there are none until the winner. */
export const leaders = (scores: Scores): Standing[] => standings(scores).filter(({ place }) => place === 1);

/** Differs between two sets of scores that cannot be compared, such as the totals and tonight's points. */
export const contest = ({ section, display }: Scores): string => [section.id, display?.tonight, display?.hidden].join();
