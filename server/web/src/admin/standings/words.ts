import type { Standings } from "../data/types.ts";
import { figure } from "../data/words.ts";

export type Standing = Standings["patrols"][number];

export const nameOf = ({ id, name }: Standing): string => name || `Patrol ${id}`;

export const listNames = (names: string[]): string => new Intl.ListFormat("en-GB").format(names);

/** Says what a sum was made of. */
export const sumOf = ({ sum }: Standings): string | undefined => sum && `${listNames(sum.terms.map(({ name }) => name))}, added up by ${sum.by}.`;

export const pointsOf = ({ sum }: Standings, { score }: Standing): string => `${figure(score)} ${sum?.by === "places" ? "place " : ""}point${Math.abs(score) === 1 ? "" : "s"}`;
