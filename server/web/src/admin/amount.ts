import { maxPoints } from "./data/pack.ts";
import { snapshotOf, state, type State } from "./state.ts";

/** An amount of points as it stands in a form. */
export interface Typed {
  text: string;
  /** A phone's number pad has no minus, so a button sets this. It is kept apart from the text, which is replaced when the leader types over it. */
  takeAway: boolean;
}

const sign = /^\s*[-−–+]/;

/** The most points that one award can give or take, for whoever is signed in. */
export const awardLimit = (): number => state.account?.pass?.limit ?? maxPoints;

/** The amounts of the buttons on each patrol. The last has the big button. */
export const quickPointsOf = (s: State): number[] => snapshotOf(s)?.settings?.quickPoints ?? [-1, 1, 5];

export const typed = (points?: number): Typed => ({ text: points ? String(Math.abs(points)) : "", takeAway: (points ?? 0) < 0 });

export const isNegative = ({ text, takeAway }: Typed): boolean => (sign.test(text) ? !text.includes("+") : takeAway);

export const turnSign = (amount: Typed): Typed => ({ text: amount.text.replace(sign, ""), takeAway: !isNegative(amount) });

/** The points are 0 until they can be awarded. */
export function readAmount(amount: Typed): { points: number; problem?: string } {
  const digits = amount.text.replace(sign, "").replace(/\s|,(?=\d{3}\b)/g, "");
  const size = Number(digits);
  if (!/^\d*$/.test(digits)) return { points: 0, problem: "Points must be a whole number." };
  if (size > awardLimit()) return { points: 0, problem: `One award can be at most ${awardLimit().toLocaleString("en")} points.` };
  return { points: isNegative(amount) ? -size : size };
}
