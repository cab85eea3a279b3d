// Copies of what the server has, from which the app opens.
//
// What is shown is a snapshot plus this phone's own awards, so a snapshot must
// hold none of those. Once an entry has been tried, nobody can tell whether the
// server's totals hold it. Its section therefore takes no new totals until the
// server answers for that entry, and then takes them in the transaction that deletes it.
import { sectionPath } from "../api.ts";
import type { OwnAward, Scores } from "../types.ts";
import { read, write, type Account, type Entry, type Snapshot, type Transaction } from "./db.ts";

type AnyTransaction = Transaction | Transaction<"readonly">;

export const accountIn = (tx: AnyTransaction): Promise<Account | undefined> => tx.objectStore("account").get("current");

export async function snapshotIn(tx: AnyTransaction, sectionId: number): Promise<Snapshot> {
  return (await tx.objectStore("snapshots").get(sectionId)) ?? { sectionId, revision: 0 };
}

/** Returns a leader's entries that the server may or may not have. */
export async function inDoubt(tx: Transaction, userId: number): Promise<Entry[]> {
  return (await tx.objectStore("client-outbox").getAll()).filter((entry) => entry.userId === userId && entry.tries > 0 && !entry.refusal);
}

/** Writes nothing if another leader has signed in since the request for the data. */
export function writeFor<T>(userId: number, work: (tx: Transaction, account: Account) => Promise<T>): Promise<T | undefined> {
  return write(async (tx) => {
    const account = await accountIn(tx);
    return account?.userId === userId ? work(tx, account) : undefined;
  }, "relaxed");
}

export async function updateAccount(userId: number, change: Partial<Account>): Promise<void> {
  await writeFor(userId, (tx, account) => tx.objectStore("account").put({ ...account, ...change }, "current"));
}

export async function saveSettings(userId: number, sectionId: number, settings: Snapshot["settings"]): Promise<void> {
  await writeFor(userId, async (tx) => tx.objectStore("snapshots").put({ ...(await snapshotIn(tx, sectionId)), settings }));
}

/** Brings a helper's list of their awards up to date with what the server says of them. */
export async function saveOwnAwards(userId: number, own: OwnAward[]): Promise<void> {
  const heard = new Map(own.map(({ id, ...news }) => [id, news]));
  await writeFor(userId, (tx, account) => tx.objectStore("account").put({ ...account, sent: account.sent?.map((award) => ({ ...award, ...heard.get(award.awardId) })) }, "current"));
}

/** Fetches a section's totals and stores them if that is safe. It returns true if the snapshot changed during the request, so that they must be fetched again. */
export async function renewScores(userId: number, sectionId: number, fetchScores: () => Promise<Scores>): Promise<boolean> {
  const { revision } = await read((tx) => snapshotIn(tx, sectionId));
  const { patrols, fetchedAt, stale } = await fetchScores();
  const overtaken = await writeFor(userId, async (tx) => {
    const snapshot = await snapshotIn(tx, sectionId);
    if (snapshot.revision !== revision) return true;
    // Totals that may count an award twice for a while are better than no patrols to award to.
    if (snapshot.patrols && (await inDoubt(tx, userId)).some((entry) => entry.sectionId === sectionId)) return false;
    await tx.objectStore("snapshots").put({ ...snapshot, patrols, fetchedAt, stale, revision: revision + 1 });
    return false;
  });
  return overtaken ?? false;
}

/** Removes the copies of a section that the server no longer shows the leader. Their unsent awards stay. */
export async function forgetSection(userId: number, sectionId: number): Promise<void> {
  await writeFor(userId, async (tx) => {
    const { patrols, revision } = await snapshotIn(tx, sectionId);
    if (!patrols) return;
    await tx.objectStore("snapshots").put({ sectionId, revision: revision + 1 });
    await tx.objectStore("replies").delete(startingWith(sectionPath(sectionId, "")));
  });
}

export const startingWith = (prefix: string): IDBKeyRange => IDBKeyRange.bound(prefix, `${prefix}\uffff`);

export async function saveReply(userId: number, path: string, reply: unknown): Promise<void> {
  await writeFor(userId, (tx) => tx.objectStore("replies").put(reply, path));
}

export const loadReply = (path: string): Promise<unknown> => read((tx) => tx.objectStore("replies").get(path));
