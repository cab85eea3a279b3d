// Taking back an award that has left the list of taps. The server makes the
// opposite award, and takes any number of requests for it as one.
import { Failure } from "../api.ts";
import { write, type Account, type Change, type Entry, type Sent, type Transaction, type Undo } from "./db.ts";
import { randomId } from "./pack.ts";
import { originOf } from "./taps.ts";

/** What an entry does to the totals. */
export const changesOf = ({ changes, undo }: Entry): Change[] => (undo ? [{ ...undo.award, points: -undo.award.points }] : changes);

/** Names a change that has no id from the server yet. */
export const changeId = ({ key }: Entry, index: number): string => `${key} ${index}`;

export const targetOf = (undo: Undo): string => ("awardId" in undo ? undo.awardId : changeId(undo.submission, undo.index));

export const takesBack = ({ undo }: Entry, { id, awardId }: Sent): boolean => undo !== undefined && [id, awardId].includes(targetOf(undo));

const mostSent = 100;

/** Returns a helper's latest awards, newest first, once the server has taken this entry. */
export function sentAfter(sent: Sent[], entry: Entry, awardIds?: string[]): Sent[] {
  const added = entry.changes.map((change, i) => ({ ...change, id: changeId(entry, i), awardId: awardIds?.[i] ?? "", at: entry.made.at }));
  return [...added.reverse(), ...sent.map((award) => (takesBack(entry, award) ? { ...award, undone: true } : award))].slice(0, mostSent);
}

async function queue(tx: Transaction, account: Account, sectionId: number, undo: Undo): Promise<void> {
  const outbox = tx.objectStore("client-outbox");
  const queued = (await outbox.getAll()).some((entry) => entry.userId === account.userId && !entry.refusal && entry.undo && targetOf(entry.undo) === targetOf(undo));
  if (!queued) await outbox.add({ ...originOf(account, sectionId), key: randomId(), changes: [], undo, tries: 0, queued: false });
}

/** Queues the undo of an award that the server has. */
export const undoAward = (account: Account, sectionId: number, awardId: string, award: Change): Promise<void> =>
  write((tx) => queue(tx, account, sectionId, { awardId, award }));

/** Takes back one change of a submission that is still on the phone. */
export function undoChange(account: Account, shown: Entry, index: number): Promise<void> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    const submission = (await outbox.getAll()).find(({ key }) => key === shown.key) ?? { ...shown, tries: 1 };
    const award = submission.changes[index];
    if (!award || submission.changes.length !== shown.changes.length) throw new Failure("changed", "The list has just changed. Look at it again.");
    // Once it has been tried, the server may have it, and only the server can take it back.
    if (submission.tries > 0) return queue(tx, account, submission.sectionId, { submission, index, award });
    submission.changes.splice(index, 1);
    await (submission.changes.length > 0 ? outbox.put(submission) : outbox.delete(submission.seq ?? 0));
  });
}
