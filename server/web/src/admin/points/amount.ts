import type { Typed } from "../data/store/db.ts";
import { maxPoints } from "../data/store/pack.ts";
import { snapshotOf, state, type State } from "../data/state.ts";

const sign = /^\s*[-−–+]/;

/**
 * A whole number, with the ".0" of a spreadsheet or a list's comma after it. A space or
 * a comma inside it only sets off thousands, since "10 8" is two amounts and not 108.
 */
const wholeNumber = /^(\d+|\d{1,3}(?:[,\s]\d{3})+)(?:\.0{0,2}|,)?$/;

/** The most points that one award can give or take, for whoever is signed in. */
export const awardLimit = (): number => state.account?.pass?.limit ?? maxPoints;

/** The amounts of the buttons on each patrol. The last has the big button. */
export const quickPointsOf = (s: State): number[] => snapshotOf(s)?.settings?.quickPoints ?? [-1, 1, 5];

export const typed = (points?: number): Typed => ({ text: points ? String(Math.abs(points)) : "", takeAway: (points ?? 0) < 0 });

export const isNegative = ({ text, takeAway }: Typed): boolean => (sign.test(text) ? !text.includes("+") : takeAway);

export const turnSign = (amount: Typed): Typed => ({ text: amount.text.replace(sign, ""), takeAway: !isNegative(amount) });

/** The points are 0 until they can be awarded. */
export function readAmount(amount: Typed): { points: number; problem?: string } {
  const digits = wholeNumber.exec(amount.text.replace(sign, "").normalize("NFKC").trim() || "0")?.[1];
  if (!digits) return { points: 0, problem: "Points must be a whole number." };
  const size = Number(digits.replace(/\D/g, ""));
  if (size > awardLimit()) return { points: 0, problem: `One award can be at most ${awardLimit().toLocaleString("en")} points.` };
  return { points: isNegative(amount) ? -size : size };
}
