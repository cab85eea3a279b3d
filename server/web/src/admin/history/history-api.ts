// Reading, exporting and correcting a section's history.
import { command, sendAllFor } from "../data/actions.ts";
import { requestFile, sectionPath } from "../data/api.ts";
import { startingWith, writeFor } from "../data/store/copies.ts";
import { forgetBlankedReasons } from "../data/store/reasons.ts";
import { state } from "../data/state.ts";
import type { Award, AwardPage } from "../data/types.ts";
import { signed } from "../data/words.ts";
import { download } from "../ui/download.ts";

/** A part of the history. With nothing set, it is the whole. */
export interface Period {
  /** The query parameters that ask for it. */
  query?: string;
  /** Its last day, as in 2026-12-18. */
  lastDay?: string;
}

const queryOf = ({ query }: Period): string => (query ? `include=osm&${query}` : "include=osm");

export const historyPath = (sectionId: number, period: Period): string => sectionPath(sectionId, `awards?limit=100&${queryOf(period)}`);

export const seriesPath = (sectionId: number, { query }: Period, hours?: number): string => sectionPath(sectionId, `series?${[query, hours && `hours=${hours}`].filter(Boolean).join("&")}`);

/** Saves a period of the history as a file, but never one that lacks awards from this phone. */
export async function exportHistory(sectionId: number, period: Period): Promise<string> {
  await sendAllFor(sectionId, "The file");
  const file = await requestFile(exportPath(sectionId, period), "text/csv");
  download(file);
  return `Exported ${file.name}`;
}

export const exportPath = (sectionId: number, period: Period): string => sectionPath(sectionId, `awards.csv?${queryOf(period)}`);

/** Does to copies of awards what blanking does on the server, where an undo quotes its award's note. */
export const withoutNotes = (awards: Award[], ids: string[]): Award[] =>
  awards.map((award) => (ids.includes(award.id) ? { ...award, note: "" } : ids.includes(award.undoes ?? "") ? { ...award, note: `Undo of ${signed(-award.points)}` } : award));

/** Returns the awards that one form gave with this award's note, which a leader thinks of as one. */
export const givenWith = (award: Award, awards: Award[]): Award[] =>
  awards.filter((other) => other.note === award.note && other.userId === award.userId && (other.burst ?? other.batchId) === (award.burst ?? award.batchId));

/** Blanks an award's note on the server, and then in each copy that this phone keeps, since the signal may go before those are next read. */
export async function blankNote(sectionId: number, award: Award): Promise<void> {
  const { account } = state;
  if (!account) return;
  await command(`/api/admin/awards/${award.id}/note`, { method: "DELETE" });
  const blanked = <T extends { awards: Award[] }>(copy: T): T => ({ ...copy, awards: withoutNotes(copy.awards, [award.id]) });
  await writeFor(account.userId, async (tx, stored) => {
    await tx.objectStore("account").put({ ...stored, questions: stored.questions?.map(blanked) }, "current");
    for await (const cursor of tx.objectStore("replies").iterate(startingWith(sectionPath(sectionId, "awards?")))) {
      const kept = cursor.value as { data: AwardPage };
      await cursor.update({ ...kept, data: blanked(kept.data) });
    }
  });
  await forgetBlankedReasons(account, [{ ...award, note: "" }]);
}
