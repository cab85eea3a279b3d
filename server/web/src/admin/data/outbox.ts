// Sends client-outbox. Any number of tabs and the service worker may do so at
// once: each takes a section's oldest entry, and its key makes a second copy harmless.
import { Failure, intercepted, request, sectionPath } from "../api.ts";
import type { Patrol, Receipt, Session, Submission } from "../types.ts";
import { accountIn, inDoubt, saveSession, snapshotIn } from "./copies.ts";
import { write, type Entry, type Transaction } from "./db.ts";

/** How long after a tap the leader may still be watching for its result. */
const watchedMs = 30_000;
const refusalStatuses = [400, 403, 404, 409, 413, 422];

interface Attempt {
  entry: Entry;
  csrfToken: string;
  /** That of the section's snapshot when the request began. */
  revision: number;
}

export const fetchSession = (): Promise<Session> => request<Session>("/api/admin/session", { expect: "csrfToken" });

/** Takes the signed-in leader's next entry, with the token that only their cookie matches. */
function begin(skipSections: Set<number>): Promise<Attempt | undefined> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    const account = await accountIn(tx);
    const entry = (await outbox.getAll()).find((e) => e.userId === account?.userId && !e.refusal && !skipSections.has(e.sectionId));
    if (!account || !entry) return undefined;
    entry.tries++;
    await outbox.put(entry);
    return { entry, csrfToken: account.csrfToken, revision: (await snapshotIn(tx, entry.sectionId)).revision };
  });
}

async function submit({ entry, csrfToken }: Attempt): Promise<Receipt> {
  const watched = entry.tries === 1 && !entry.queued && Date.now() - entry.at < watchedMs;
  const body: Submission = { updates: entry.changes.map(({ patrolId, points, note }) => ({ patrolId, points, note })) };
  const receipt = await request<Receipt>(sectionPath(entry.sectionId, "scores"), {
    method: "POST",
    headers: { "X-CSRF-Token": csrfToken, "X-Idempotency-Key": entry.key, "X-Sync-Mode": watched ? "interactive" : "background" },
    body,
    expect: "batchId",
  });
  if (!receipt.success || receipt.entriesCreated !== entry.changes.length) throw intercepted();
  return receipt;
}

/** Changes an entry, unless another tab has finished with it. */
function change({ seq }: Entry, work: (tx: Transaction, entry: Entry, seq: number) => Promise<unknown>): Promise<void> {
  return write(async (tx) => {
    const entry = seq === undefined ? undefined : await tx.objectStore("client-outbox").get(seq);
    if (entry && seq !== undefined) await work(tx, entry, seq);
  });
}

function withEntry(patrols: Patrol[] | undefined, entry: Entry): Patrol[] | undefined {
  return patrols?.map((patrol) =>
    entry.changes
      .filter(({ patrolId }) => patrolId === patrol.id)
      .reduce((sum, { points }) => ({ ...sum, pendingDelta: sum.pendingDelta + points, hasPending: true }), patrol),
  );
}

/** Moves an entry's points from the outbox to the snapshot, in one step. */
function accept(attempt: Attempt, receipt: Receipt): Promise<void> {
  return change(attempt.entry, async (tx, entry, seq) => {
    await tx.objectStore("client-outbox").delete(seq);
    const account = await accountIn(tx);
    if (account?.userId !== entry.userId) return;
    const snapshot = await snapshotIn(tx, entry.sectionId);
    const alone = !(await inDoubt(tx, entry.userId)).some((other) => other.sectionId === entry.sectionId);
    const usable = alone && snapshot.revision === attempt.revision && receipt.patrols.length > 0;
    const patrols = usable ? receipt.patrols : withEntry(snapshot.patrols, entry);
    await tx.objectStore("snapshots").put({ ...snapshot, patrols, revision: snapshot.revision + 1 });
    const { pending } = receipt;
    if (pending) await tx.objectStore("account").put({ ...account, pending, pendingWrites: account.pendingWrites + pending.count }, "current");
  });
}

const setRefusal = (entry: Entry, refusal?: string): Promise<void> =>
  change(entry, (tx, stored) => tx.objectStore("client-outbox").put({ ...stored, refusal }));

/** Queues a refused entry again. It keeps its key, in case an earlier try got through. */
export const retryRefused = (entry: Entry): Promise<void> => setRefusal(entry);

export const dismissRefused = (entry: Entry): Promise<void> =>
  change(entry, async (tx, stored, seq) => stored.refusal && tx.objectStore("client-outbox").delete(seq));

function markQueued(): Promise<void> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    await Promise.all((await outbox.getAll()).filter((entry) => !entry.queued).map((entry) => outbox.put({ ...entry, queued: true })));
  });
}

/** Sends the signed-in leader's entries. If any must wait, it throws the reason. */
export async function drain(): Promise<void> {
  const stuck = new Set<number>();
  let failure: Failure | undefined;
  let tokenRenewed = false;
  try {
    for (let attempt; (attempt = await begin(stuck)); ) {
      try {
        await accept(attempt, await submit(attempt));
      } catch (error) {
        if (!(error instanceof Failure) || error.unreachable || error.status === 401 || error.status === 429) throw error;
        if (error.code === "csrf_invalid") {
          if (tokenRenewed) throw error;
          // If the cookie is now another leader's, this makes it their turn.
          await saveSession(await fetchSession());
          tokenRenewed = true;
        } else if (refusalStatuses.includes(error.status)) {
          await setRefusal(attempt.entry, error.message || error.code);
        } else {
          // The fault may be this section's alone.
          stuck.add(attempt.entry.sectionId);
          failure = error;
        }
      }
    }
    if (failure) throw failure;
  } catch (error) {
    await markQueued();
    throw error;
  }
}
