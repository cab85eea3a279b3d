// What the screens say about the awards that the server holds.
import { state, type State } from "./state.ts";
import type { Award } from "./types.ts";
import { aboutLeader, listChanges } from "./words.ts";

export const nameOf = (award: Award): string => award.patrolName || `Patrol ${award.patrolId}`;

export const whenMade = ({ madeAt }: Award): number => Date.parse(madeAt);

export const reasonOf = ({ message = "", userId, userName }: Award): string => aboutLeader(message, userId === state.account?.userId ? undefined : userName);

/** Whether it is the question that the server asks when a late write has put an old total back in OSM. */
export const wentBack = (award: Award): boolean => award.reason === "went_back";

/** Whether its points are in the total that the app shows. One that was undone before it reached OSM never will be. */
export const isCounted = ({ status, undoneBy }: Award): boolean => status === "applied" || ((status === "pending" || status === "auth_revoked") && !undoneBy);

export const sumOf = (awards: Award[]): number => awards.reduce((sum, { points }) => sum + points, 0);

/** Returns the awards that need a leader's answer, in one section or in all. */
export const toCheck = (s: State, sectionId?: number): Award[] =>
  (s.account?.questions ?? []).flatMap((section) => (sectionId === undefined || section.sectionId === sectionId ? section.awards : []));

export function questionKey({ status, writeId, id, burst, userId, patrolId, reason, undoes }: Award): string {
  return status === "failed" && burst ? [burst, userId, patrolId, reason, Boolean(undoes)].join() : (writeId ?? id);
}

/** Puts together the awards that take one answer: those of a conflict, which were one write, and a burst's failed taps on one patrol. */
export function byQuestion(awards: Award[]): { first: Award; awards: Award[] }[] {
  const questions = new Map<string, { first: Award; awards: Award[] }>();
  for (const award of awards) {
    const question = questions.get(questionKey(award)) ?? { first: award, awards: [] };
    question.awards.push(award);
    questions.set(questionKey(award), question);
  }
  return [...questions.values()];
}

export function titleOf(first: Award, awards: Award[]): string {
  if (wentBack(first)) return `${nameOf(first)}: OSM went back to an old total`;
  return `${listChanges([{ patrolName: nameOf(first), points: sumOf(awards) }])}: ${first.status === "conflict" ? "was it counted?" : "not in OSM"}`;
}
