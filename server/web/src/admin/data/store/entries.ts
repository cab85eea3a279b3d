// How awards enter client-outbox.
import { stamp } from "./age.ts";
import { write, type Account, type Change, type Entry } from "./db.ts";
import { cleanNote, randomId } from "./pack.ts";

export function newEntry({ userId, name, contact, pass }: Account, sectionId: number): Entry {
  return { userId, userName: name, sectionId, made: stamp(contact), passLimit: pass?.limit, key: randomId(), changes: [], tries: 0, queued: false };
}

/** Stores each change as an entry of its own, and returns those. Entries that wait together are joined when they are sent. */
export async function addAwards(account: Account, sectionId: number, burst: string, changes: Change[]): Promise<Entry[]> {
  const entries = changes.map((change) => ({ ...newEntry(account, sectionId), burst, changes: [{ ...change, id: randomId(), note: cleanNote(change.note) }] }));
  await write(async (tx) => {
    const added = entries.map((entry) => tx.objectStore("client-outbox").add(entry));
    // A transaction otherwise commits only after its callbacks have run, and a page that is closing never runs them.
    tx.commit();
    await Promise.all(added);
  });
  return entries;
}
