// Taking back an award. One that has never been tried just leaves the outbox. For any
// other the server does it, and takes any number of requests for that as one.
import { Failure } from "../api.ts";
import { accountIn } from "./copies.ts";
import { write, type Account, type Change, type Entry, type Sent, type Transaction, type Undo } from "./db.ts";
import { newEntry } from "./entries.ts";

/** What an entry does to the totals. */
export const changesOf = ({ changes, undo }: Entry): Change[] => (undo ? [{ ...undo.award, points: -undo.award.points }] : changes);

/** Names a change that has no id from the server yet. */
export const changeId = ({ key, changes }: Entry, index: number): string => changes[index]?.id ?? key;

export const targetOf = (undo: Undo): string => ("awardId" in undo ? undo.awardId : changeId(undo.submission, undo.index));

const takesBack = ({ undo }: Entry, { id, awardId }: Sent): boolean => undo !== undefined && [id, awardId].includes(targetOf(undo));

const mostSent = 100;

/** Returns a helper's latest awards, newest first, once the server has taken this entry. */
export function sentAfter(sent: Sent[], entry: Entry, awardIds?: string[]): Sent[] {
  const added = entry.changes.map((change, i) => ({ ...change, awardId: awardIds?.[i] ?? "", at: entry.made.at, burst: entry.burst }));
  return [...added.reverse(), ...sent.map((award) => (takesBack(entry, award) ? { ...award, undone: true } : award))].slice(0, mostSent);
}

const mostAccepted = 300;

/** Returns an account's `accepted`, once the server has taken this entry. */
export const acceptedAfter = (accepted: Account["accepted"] = [], { changes }: Entry, awardIds: string[] = []): Account["accepted"] =>
  [...changes.map(({ id }, i) => ({ id, awardId: awardIds[i] })), ...accepted].slice(0, mostAccepted);

async function queue(tx: Transaction, account: Account, sectionId: number, undo: Undo): Promise<void> {
  const outbox = tx.objectStore("client-outbox");
  const queued = (await outbox.getAll()).some((entry) => entry.userId === account.userId && !entry.refusal && entry.undo && targetOf(entry.undo) === targetOf(undo));
  if (!queued) await outbox.add({ ...newEntry(account, sectionId), undo });
}

/** Queues the undo of an award that the server has. */
export const undoAward = (account: Account, sectionId: number, awardId: string, award: Change, belowZero: boolean): Promise<void> =>
  write((tx) => queue(tx, account, sectionId, { awardId, award, belowZero }));

/** Takes back changes that were made on this phone, wherever each has got to. */
export function undoChanges(account: Account, sectionId: number, changes: Entry["changes"]): Promise<void> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    for (const award of changes) {
      const isIt = ({ id }: { id: string }): boolean => id === award.id;
      const submission = (await outbox.getAll()).find((entry) => entry.changes.some(isIt));
      if (!submission) {
        const awardId = (await accountIn(tx))?.accepted?.find(isIt)?.awardId;
        if (!awardId) throw new Failure("changed", "That can no longer be undone here. Look for it in History.");
        await queue(tx, account, sectionId, { awardId, award });
        continue;
      }
      const undo = { submission, index: submission.changes.findIndex(isIt), award };
      if (submission.refusal) {
        await outbox.put({ ...submission, heldUndos: [...(submission.heldUndos ?? []), { ...newEntry(account, sectionId), undo }] });
      } else if (submission.firstTry) {
        await queue(tx, account, sectionId, undo);
      } else {
        submission.changes.splice(undo.index, 1);
        await (submission.changes.length > 0 ? outbox.put(submission) : outbox.delete(submission.seq ?? 0));
      }
    }
  });
}
