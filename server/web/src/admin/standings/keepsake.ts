// What the picture and the certificate both say.
import { colourPatrols } from "../../common/colours.ts";
import { rowsOf } from "../data/rows.ts";
import { sectionsOf, snapshotOf, type ScreenProps } from "../data/state.ts";
import type { Colour, Standings } from "../data/types.ts";
import { nameOf, pointsOf, sumOf } from "./words.ts";

export interface Result {
  id: string;
  name: string;
  score: number;
  /** The score, with its unit. */
  points: string;
  place: number;
  /** Whether another patrol has the same place. */
  joint: boolean;
  winner: boolean;
  colour: Colour;
}

export interface Keepsake {
  /** The group and the section. */
  whose: string;
  title: string;
  date: string;
  /** What a sum was made of. */
  note?: string;
  /** Highest first. */
  results: Result[];
}

export function keepsakeOf({ s, sectionId, standings }: ScreenProps & { standings: Standings }): Keepsake {
  const section = sectionsOf(s.account).find(({ id }) => id === sectionId);
  const today = rowsOf(s) ?? [];
  // A patrol that still exists has today's colour.
  const colours = { ...snapshotOf(s)?.settings?.patrolColors, ...Object.fromEntries(today.map(({ id, colour }) => [id, colour])) };
  return {
    whose: [section?.groupName, section?.name].filter(Boolean).join(" · "),
    title: standings.name,
    date: new Date(standings.savedAt).toLocaleDateString("en-GB", { dateStyle: "long" }),
    note: sumOf(standings),
    results: colourPatrols(standings.patrols, colours).map((patrol) => ({
      ...patrol,
      name: nameOf(patrol),
      points: pointsOf(standings, patrol),
      joint: standings.patrols.some(({ id, place }) => id !== patrol.id && place === patrol.place),
      winner: patrol.place === 1 && standings.winners.length > 0,
    })),
  };
}
