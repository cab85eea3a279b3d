// The reasons that someone has lately given, which the award forms offer again.
// They are part of the account, so the next person on a shared phone sees none.
import type { Award } from "../types.ts";
import { writeFor } from "./copies.ts";
import type { Account, Draft, Entry, Reason } from "./db.ts";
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

/** Returns the account without any copy of the reasons that certain awards had. */
export function withoutReasons(account: Account, blank: (awardId: string) => boolean): Account {
  const gone = account.reasons?.filter(({ awardIds }) => awardIds.some(blank)) ?? [];
  // A form that was undone has kept its reason.
  const cleared = (draft: Draft): Draft => (gone.some(({ note }) => sameReason(note, cleanNote(draft.fields.note))) ? { ...draft, fields: { ...draft.fields, note: "" } } : draft);
  return {
    ...account,
    reasons: account.reasons?.filter((reason) => !gone.includes(reason)),
    drafts: account.drafts && Object.fromEntries(Object.entries(account.drafts).map(([key, draft]) => [key, cleared(draft)])),
    sent: account.sent?.map((award) => (blank(award.awardId) ? { ...award, note: "" } : award)),
  };
}

/** Forgets the reasons that any of these awards had, and has no longer. */
export async function forgetBlankedReasons({ userId, reasons }: Account, awards: Pick<Award, "id" | "note">[]): Promise<void> {
  const blank = new Set(awards.filter(({ note }) => !note).map(({ id }) => id));
  const isBlank = (id: string): boolean => blank.has(id);
  if (!reasons?.some(({ awardIds }) => awardIds.some(isBlank))) return;
  await writeFor(userId, (tx, account) => tx.objectStore("account").put(withoutReasons(account, isBlank), "current"));
}
