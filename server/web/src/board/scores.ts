import { colourPatrols } from "../common/colours.ts";

/** The part of GET /api/v1/patrols that is shown, and kept across a reload. */
export interface Scores {
  section: { id: number; name: string };
  patrols: { id: string; name: string; score: number; pendingDelta: number; hasPending: boolean }[];
  settings: { patrolColors: Record<string, string> | null };
}

export interface Standing {
  id: string;
  name: string;
  /** Includes the points that have not reached OSM yet. */
  total: number;
  pending: boolean;
  colour: string;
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
    value.patrols.every(isPatrol)
  );
}

/** Ranks the patrols, and returns them in the server's order, which an award does not change. */
export function standings(scores: Scores): Standing[] {
  const all = colourPatrols(scores.patrols, scores.settings.patrolColors).map(({ id, name, score, pendingDelta, hasPending, colour }) => {
    return { id, name, total: score + pendingDelta, pending: hasPending, colour, place: 0, position: 0 };
  });
  let above: Standing | undefined;
  for (const [position, patrol] of [...all].sort((a, b) => b.total - a.total).entries()) {
    patrol.position = position;
    patrol.place = above?.total === patrol.total ? above.place : position + 1;
    above = patrol;
  }
  return all;
}
