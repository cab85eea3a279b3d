// How a game's scores become points for patrols. It runs on the phone, since a game often ends with no signal.
import type { Row } from "../data/rows.ts";
import type { Game } from "../data/store/db.ts";

const plain = (name: string): string => name.normalize("NFKC").trim().replace(/\s+/g, " ").toLowerCase();

export const namesake = (rows: Row[], name: string): Row | undefined => rows.find((row) => plain(row.name) === plain(name));

/** Returns the patrol that a team plays for: the one that it was made from or given, whatever it is called now, or else the one with its name. */
export function patrolOf(team: Row, patrols: Row[], playsFor: Game["playsFor"] = {}): Row | undefined {
  const id = playsFor[team.id];
  return id === "" ? undefined : (patrols.find((patrol) => patrol.id === id) ?? namesake(patrols, team.name));
}

/** By place, the winner's points and how many fewer each place gets than the one above. With neither, a patrol gets its score. */
export type Scale = { first: number; step: number } | undefined;

export interface Share {
  patrol: Row;
  score: number;
  place: number;
  points: number;
}

/** Returns the patrols that played, best first. A patrol's teams add up, level patrols share the higher place, and a team with no patrol takes no place. */
export function shares(teams: { total: number; patrol?: Row }[], scale: Scale): Share[] {
  const scores = new Map<Row, number>();
  for (const { total, patrol } of teams) if (patrol) scores.set(patrol, (scores.get(patrol) ?? 0) + total);
  const ranked = [...scores].sort(([, a], [, b]) => b - a);
  return ranked.map(([patrol, score]) => {
    const ahead = ranked.findIndex(([, other]) => other === score);
    return { patrol, score, place: ahead + 1, points: scale ? Math.max(0, scale.first - ahead * scale.step) : score };
  });
}
