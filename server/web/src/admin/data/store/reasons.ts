// The reasons that someone has lately given, which the award forms offer again.
// They are part of the account, so the next person on a shared phone sees none.
import type { Award } from "../types.ts";
import { writeFor } from "./copies.ts";
import type { Account, Entry, Reason } from "./db.ts";
import { cleanNote } from "./pack.ts";

const mostReasons = 12;
const mostAwardIds = 50;

export const sameReason = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();

/** Returns the reasons, newest first, once the server has taken this entry. */
export function reasonsAfter(before: Reason[], { sectionId, changes }: Entry, awardIds: string[] = []): Reason[] {
  let reasons = before;
  for (const [i, { note }] of changes.entries()) {
    if (!note) continue;
    const old = reasons.find((reason) => reason.sectionId === sectionId && sameReason(reason.note, note));
    const ids = [...awardIds.slice(i, i + 1), ...(old?.awardIds ?? [])].slice(0, mostAwardIds);
    reasons = [{ sectionId, note, awardIds: ids }, ...reasons.filter((reason) => reason !== old)];
  }
  return reasons.slice(0, mostReasons);
}

/** Stops offering the reasons that any of these awards had, and has no longer. */
export async function forgetBlankedReasons({ userId, reasons }: Account, awards: Award[]): Promise<void> {
  const blank = new Set(awards.filter(({ note }) => !note).map(({ id }) => id));
  const stands = ({ awardIds }: Reason): boolean => !awardIds.some((id) => blank.has(id));
  if (reasons?.every(stands) ?? true) return;
  await writeFor(userId, (tx, account) => {
    // A form that was undone has kept its reason.
    for (const { fields } of Object.values(account.drafts ?? {})) {
      if (account.reasons?.some((reason) => !stands(reason) && sameReason(reason.note, cleanNote(fields.note)))) fields.note = "";
    }
    return tx.objectStore("account").put({ ...account, reasons: account.reasons?.filter(stands) }, "current");
  });
}
