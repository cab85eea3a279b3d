// The steps from each version of the database to the next. A phone can come back
// after weeks with awards in it, so each step keeps every tap and entry.
import type { IDBPTransaction } from "idb";
import type { Stamp } from "./age.ts";
import type { Account, Change, Entry, Origin, Transaction } from "./db.ts";

/** Version 1 had the phone's wall clock in `at`, and did not always have `made`. */
function withStamp<T extends Origin>(stored: T): T {
  const { at, made = { at }, ...rest } = stored as unknown as { at: number; made?: Stamp };
  return { ...rest, made } as unknown as T;
}

function entryFromVersion1(stored: Entry): Entry {
  const entry = withStamp(stored);
  entry.changes = entry.changes.map((change, i) => ({ ...change, id: `${entry.key} ${i}` }));
  // This may be earlier than the first try really was, which errs towards asking a leader.
  if (entry.tries > 0) entry.firstTry ??= entry.made;
  // With its status unknown, a refusal is taken for one that can be tried again.
  if (entry.refusal) entry.refusalStatus ??= 403;
  if (entry.undo && "submission" in entry.undo) entry.undo.submission = entryFromVersion1(entry.undo.submission);
  entry.heldUndos &&= entry.heldUndos.map(entryFromVersion1);
  return entry;
}

/** Version 1 held each tap in a store of its own for a few seconds. */
async function queueTaps(tx: IDBPTransaction<unknown, string[], "versionchange">): Promise<void> {
  const taps = ((await tx.objectStore("working-scores").getAll()) as (Origin & Change & { id: string })[]).map(withStamp);
  for (const { id, patrolId, patrolName, points, note, ...origin } of taps.sort((a, b) => a.made.at - b.made.at)) {
    const entry: Entry = { ...origin, key: id, burst: taps[0]?.id, changes: [{ id, patrolId, patrolName, points, note }], tries: 0, queued: false };
    await tx.objectStore("client-outbox").add(entry);
  }
  tx.db.deleteObjectStore("working-scores");
}

/** Version 1 kept one inspection, and not its reason. */
function withDrafts({ draft, ...account }: Account & { draft?: { sectionId: number; at: number; amounts: object } }): Account {
  if (!draft) return account;
  const fields = { amounts: draft.amounts, note: "Inspection" };
  return { ...account, drafts: { [`${draft.sectionId} inspection`]: { at: draft.at, fields } } };
}

export async function toVersion2(tx: Transaction<"versionchange">): Promise<void> {
  const [outbox, accounts] = [tx.objectStore("client-outbox"), tx.objectStore("account")];
  for (const entry of await outbox.getAll()) await outbox.put(entryFromVersion1(entry));
  await queueTaps(tx as unknown as Parameters<typeof queueTaps>[0]);
  const account: Account | undefined = await accounts.get("current");
  if (account) await accounts.put({ ...withDrafts(account), unconfirmed: Boolean(account.unconfirmed) }, "current");
  // These are copies that the server replaces at the next read, and they may lack fields that the screens need.
  await tx.objectStore("replies").clear();
}
