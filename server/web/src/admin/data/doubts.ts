// What this phone knows to be wrong or missing in a section's totals, to say before a winner is named.
import { toCheck } from "./awards.ts";
import { gameSection } from "./game.ts";
import { countHeld } from "./rows.ts";
import { snapshotOf, type State } from "./state.ts";
import { count, moment } from "./words.ts";

/** Names the awards that others have left on this phone, of which the server cannot know. */
export function heldForOthers({ othersEntries }: State, sectionId: number): string | undefined {
  const held = othersEntries.filter((entry) => entry.sectionId === sectionId && sectionId !== gameSection);
  return held.length > 0 ? `This phone holds ${countHeld(held)} of someone else's, listed in Settings.` : undefined;
}

/** Returns a sentence for each doubt, or "" if there is none. */
export function doubtsAbout(s: State, sectionId: number): string {
  const questions = toCheck(s, sectionId).length;
  const { stale, fetchedAt } = snapshotOf(s, sectionId) ?? {};
  return [
    questions > 0 && `There ${questions === 1 ? "is" : "are"} ${count(questions, "award")} to check.`,
    fetchedAt && (Boolean(stale) || s.unrefreshed === fetchedAt) && `OSM could not be read, so any change made there since ${moment(fetchedAt)} is missing.`,
    heldForOthers(s, sectionId),
  ].filter(Boolean).join(" ");
}
