import { contest, leaders, standings, type Scores } from "./scores.ts";

/** What is worth marking when the scores change. A `place` is one step of a reveal. */
export type News = "award" | "lead" | "place" | "winner";

/** Returns the biggest news between two sets of scores. A loss of points is none, even if it changes who leads. */
export function newsBetween(before: Scores, after: Scores): News | undefined {
  if (contest(before) !== contest(after)) return undefined;
  const [first, second] = leaders(after);
  if (after.display?.hidden) {
    if (after.patrols.length <= before.patrols.length) return undefined;
    return first ? "winner" : "place";
  }
  const had = new Map(standings(before).map(({ id, total }) => [id, total]));
  const gained = standings(after).filter(({ id, total }) => total > (had.get(id) ?? Infinity));
  const ledAlready = leaders(before).map(({ id }) => id).join() === first?.id;
  if (!second && !ledAlready && gained.some(({ place }) => place === 1)) return "lead";
  return gained.length > 0 ? "award" : undefined;
}
