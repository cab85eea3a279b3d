const colours = ["red", "green", "blue", "yellow", "cyan", "magenta", "orange", "white"];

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

/** The leaders' choice, else the colour in a name like "Red Six", else one that is spare. The Pi's board agrees. */
function patrolColours({ patrols, settings }: Scores): (string | undefined)[] {
  const own = patrols.map(({ id, name }) =>
    [settings.patrolColors?.[id] ?? "", ...name.toLowerCase().split(/[^\p{L}\p{N}]+/u)].find((word) => colours.includes(word)),
  );
  const spare = colours.filter((colour) => !own.includes(colour));
  let next = 0;
  return own.map((colour) => colour ?? spare[next++ % spare.length]);
}

/** Ranks the patrols, and returns them in the server's order, which an award does not change. */
export function standings(scores: Scores): Standing[] {
  const painted = patrolColours(scores);
  const all = scores.patrols.map(({ id, name, score, pendingDelta, hasPending }, index) => {
    return { id, name, total: score + pendingDelta, pending: hasPending, colour: painted[index] ?? "white", place: 0, position: 0 };
  });
  let above: Standing | undefined;
  for (const [position, patrol] of [...all].sort((a, b) => b.total - a.total).entries()) {
    patrol.position = position;
    patrol.place = above?.total === patrol.total ? above.place : position + 1;
    above = patrol;
  }
  return all;
}
