// Sends client-outbox. Any number of tabs and the service worker may do so at
// once: each takes a section's oldest entry, and the server counts a second copy as the first.
import { asFailure, Failure, intercepted, outOfReach, request, sectionPath } from "../api.ts";
import { throttle } from "../job.ts";
import type { Patrol, Receipt, Submission } from "../types.ts";
import { noteEndOfPass, renewSession } from "./account.ts";
import { ageOf, knowsServerTime, stamp, type Stamp } from "./age.ts";
import { accountIn, inDoubt, snapshotIn } from "./copies.ts";
import { read, write, type Entry, type Origin, type Transaction, type Undo } from "./db.ts";
import { companions } from "./pack.ts";
import { reasonsAfter } from "./reasons.ts";
import { acceptedAfter, changesOf, sentAfter } from "./undo.ts";

/** For this long after a tap the leader may still be watching, so the server is not asked to let it linger. */
const watchedMs = 30_000;
const refusalStatuses = [400, 403, 404, 409, 413, 422];
/** The server allows a leader 20 requests a second. Taps that come faster than this share one. */
const waitForTurn = throttle(100, 100);

interface Attempt {
  entry: Entry;
  csrfToken: string;
  /** The revision of the section's snapshot when the request began. */
  revision: number;
}

/** Takes the signed-in leader's next entry, with the token that only their cookie matches. */
function begin(stuckSections: Set<number>): Promise<Attempt | undefined> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    const account = await accountIn(tx);
    const queue = (await outbox.getAll()).filter((e) => e.userId === account?.userId && !e.refusal && !stuckSections.has(e.sectionId));
    const [entry] = queue;
    if (!account || !entry) return undefined;
    for (const { seq = 0, changes } of companions(entry, queue)) {
      entry.changes.push(...changes);
      await outbox.delete(seq);
    }
    if (entry.tries++ === 0) entry.firstTry = stamp(account.contact);
    await outbox.put(entry);
    return { entry, csrfToken: account.csrfToken, revision: (await snapshotIn(tx, entry.sectionId)).revision };
  });
}

function headersOf(entry: Entry, csrfToken: string): Record<string, string> {
  const { made, burst, firstTry = made } = entry;
  const seconds = (since: Stamp): string => String(Math.round(ageOf(since) / 1000));
  // The server never keeps a burst waiting for OSM. Any other wait would hold up the taps behind this entry.
  const watched = burst && entry.tries === 1 && !entry.queued && ageOf(made) < watchedMs;
  return {
    "X-CSRF-Token": csrfToken,
    "X-Sync-Mode": watched ? "interactive" : "background",
    "X-Award-Age": seconds(made),
    ...(burst && { "X-Burst": burst }),
    ...(entry.tries > 1 && { "X-First-Attempt-Age": seconds(firstTry) }),
  };
}

async function submit(entry: Entry, csrfToken: string): Promise<Receipt> {
  const body: Submission = { updates: entry.changes.map(({ patrolId, points, note }) => ({ patrolId, points, note })) };
  const headers = { ...headersOf(entry, csrfToken), "X-Idempotency-Key": entry.key };
  const receipt = await request<Receipt>(sectionPath(entry.sectionId, "scores"), { method: "POST", headers, body, expect: "batchId" });
  if (!receipt.success || receipt.entriesCreated !== entry.changes.length) throw intercepted();
  return receipt;
}

async function submitUndo(entry: Entry, undo: Undo, csrfToken: string): Promise<Receipt> {
  // Sending a submission again changes nothing, and its receipt has the award's id.
  const id = "awardId" in undo ? undo.awardId : (await submit({ ...undo.submission, tries: 2 }, csrfToken)).awardIds?.[undo.index];
  if (!id) throw intercepted();
  return request<Receipt>(`/api/admin/awards/${id}/undo${undo.belowZero ? "?belowZero=true" : ""}`, { method: "POST", headers: headersOf(entry, csrfToken), expect: "batchId" });
}

/** Changes an entry, unless another tab has finished with it. */
function change({ seq }: Entry, work: (tx: Transaction, entry: Entry, seq: number) => Promise<unknown>): Promise<void> {
  return write(async (tx) => {
    const entry = seq === undefined ? undefined : await tx.objectStore("client-outbox").get(seq);
    if (entry && seq !== undefined) await work(tx, entry, seq);
  });
}

const uncount = (tried: Entry): Promise<void> => change(tried, (tx, entry) => tx.objectStore("client-outbox").put({ ...entry, tries: entry.tries - 1 }));

function withEntry(patrols: Patrol[] | undefined, entry: Entry): Patrol[] | undefined {
  return patrols?.map((patrol) =>
    changesOf(entry)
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
    // The receipt's totals may hold another unanswered entry, or be older than the snapshot. If so, only this entry's points are added.
    const alone = !(await inDoubt(tx, entry.userId)).some((other) => other.sectionId === entry.sectionId);
    const usable = alone && snapshot.revision === attempt.revision && receipt.patrols.length > 0;
    const patrols = usable ? receipt.patrols : withEntry(snapshot.patrols, entry);
    await tx.objectStore("snapshots").put({ ...snapshot, patrols, revision: snapshot.revision + 1 });
    const { pending, awardIds } = receipt;
    account.reasons = reasonsAfter(account.reasons ?? [], entry, awardIds);
    account.accepted = acceptedAfter(account.accepted, entry, awardIds);
    if (account.pass) {
      const sent = (account.sent = sentAfter(account.sent ?? [], entry, awardIds));
      // A helper hears only of their latest awards, so the removal of an older reason would go unnoticed.
      account.reasons = account.reasons.filter((reason) => sent.some(({ awardId }) => reason.awardIds.includes(awardId)));
    } else if (pending) Object.assign(account, { pending, pendingWrites: account.pendingWrites + pending.count });
    await tx.objectStore("account").put(account, "current");
  });
}

function refuse(refused: Entry, { message, code, status }: Failure): Promise<void> {
  return change(refused, async (tx, entry) => {
    const outbox = tx.objectStore("client-outbox");
    // Its points are no longer counted, so its undos leave the queue until it is tried again.
    const undos = (await outbox.getAll()).filter(({ undo }) => undo && "submission" in undo && undo.submission.key === entry.key);
    await outbox.put({ ...entry, refusal: message || code, refusalStatus: status, heldUndos: [...(entry.heldUndos ?? []), ...undos] });
    await Promise.all(undos.map(({ seq = 0 }) => outbox.delete(seq)));
  });
}

/** Queues a refused entry again, with its undos. It keeps its key, in case an earlier try got through. */
export const retryRefused = (entry: Entry): Promise<void> =>
  change(entry, (tx, { heldUndos = [], ...stored }) => Promise.all([{ ...stored, refusal: undefined }, ...heldUndos].map((each) => tx.objectStore("client-outbox").put(each))));

export const dismissRefused = (entry: Entry): Promise<void> =>
  change(entry, async (tx, stored, seq) => stored.refusal && tx.objectStore("client-outbox").delete(seq));

/** Deletes the entries that match, sent or not. */
export function discard(matches: (item: Origin, patrolIds: string[]) => boolean): Promise<void> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    for (const entry of await outbox.getAll()) if (matches(entry, changesOf(entry).map(({ patrolId }) => patrolId))) await outbox.delete(entry.seq ?? 0);
  });
}

function markQueued(): Promise<void> {
  return write(async (tx) => {
    const outbox = tx.objectStore("client-outbox");
    await Promise.all((await outbox.getAll()).filter((entry) => !entry.queued).map((entry) => outbox.put({ ...entry, queued: true })));
  });
}

const stopsEveryEntry = (failure: Failure): boolean => failure.unreachable || failure.status === 401 || failure.status === 429;

/**
 * Gets what a submission needs and may lack: a token after a sign-in, and the server's time after the phone
 * has slept. With no signal it fails first, so that the entries stay untried and an Undo can simply remove them.
 */
async function prepare(): Promise<void> {
  if (!outOfReach && knowsServerTime() && (await read(accountIn))?.csrfToken) return;
  await renewSession().catch((error: unknown) => {
    if (stopsEveryEntry(asFailure(error))) throw error;
  });
}

/** Sends the signed-in leader's entries. If any must wait, it throws the reason. */
export async function drain(): Promise<void> {
  const stuckSections = new Set<number>();
  let failure: Failure | undefined;
  let tokenRenewed = false;
  const sender = await read(accountIn);
  try {
    await prepare();
    for (let attempt; (attempt = await begin(stuckSections)); ) {
      const { entry, csrfToken } = attempt;
      try {
        await accept(attempt, await (entry.undo ? submitUndo(entry, entry.undo, csrfToken) : submit(entry, csrfToken)));
      } catch (error) {
        // The server took nothing, so this try must not make a leader check whether the award was counted.
        if (error instanceof Failure && (error.status === 401 || error.code === "csrf_invalid")) await uncount(entry);
        if (!(error instanceof Failure) || stopsEveryEntry(error)) throw error;
        if (error.code === "csrf_invalid") {
          if (tokenRenewed) throw error;
          // If the cookie is now another leader's, this makes it their turn.
          await renewSession();
          tokenRenewed = true;
        } else if (refusalStatuses.includes(error.status)) {
          await refuse(entry, error);
        } else {
          // The fault may be this section's alone.
          stuckSections.add(entry.sectionId);
          failure = error;
        }
      }
      await waitForTurn();
    }
    if (failure) throw failure;
  } catch (error) {
    await Promise.all([markQueued(), noteEndOfPass(sender, error)]);
    throw error;
  }
}
