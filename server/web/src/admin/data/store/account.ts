// Whose taps these are. The app opens with no request, as the leader whom it has
// stored, so the server's callback leaves a cookie that names whoever has signed in.
//
// A helper joins by a request, which changes the session even if its reply is lost.
// Until that reply, the stored account is unconfirmed: it cannot award until the
// server, or the person holding the phone, says who it is.
import { Failure, request } from "../api.ts";
import { gameSection } from "../game.ts";
import type { Session } from "../types.ts";
import { stamp } from "./age.ts";
import { accountIn, inDoubt, snapshotIn } from "./copies.ts";
import { read, write, type Account, type Transaction } from "./db.ts";
import { randomId } from "./pack.ts";
import { withoutReasons } from "./reasons.ts";

/** What the server's callback leaves in its cookie. */
export interface SignIn {
  /** The OAuth state, which tells one sign-in from another. */
  state: string;
  userId: number;
  name: string;
  sectionIds: number[];
}

const save = (tx: Transaction, account: Account): Promise<unknown> => tx.objectStore("account").put(account, "current");

/** Removes the leader and the copies of their data, but not their unsent awards. */
async function forget(tx: Transaction, keepSectionIds: number[] = []): Promise<void> {
  const account = await accountIn(tx);
  for (const entry of account ? await inDoubt(tx, account.userId) : []) {
    await tx.objectStore("client-outbox").put({ ...entry, totalsBefore: (await snapshotIn(tx, entry.sectionId)).patrols });
  }
  const snapshots = tx.objectStore("snapshots");
  const unwanted = (await snapshots.getAllKeys()).filter((id) => !keepSectionIds.includes(id));
  await Promise.all([...unwanted.map((id) => snapshots.delete(id)), tx.objectStore("account").clear(), tx.objectStore("replies").clear()]);
}

export const forgetAccount = (): Promise<void> => write((tx) => forget(tx));

/** Returns a leader's account. If the phone was another's, only the sections that they are known to share are kept. */
async function accountOf(tx: Transaction, userId: number, name: string, sectionIds: number[] = []): Promise<Account> {
  const old = await accountIn(tx);
  if (old?.userId === userId) return { ...old, name };
  await forget(tx, sectionIds);
  for (const { sectionId, totalsBefore } of await inDoubt(tx, userId)) {
    const snapshot = await snapshotIn(tx, sectionId);
    if (totalsBefore) await tx.objectStore("snapshots").put({ ...snapshot, patrols: totalsBefore, revision: snapshot.revision + 1 });
  }
  const shared = old?.sections?.filter(({ id }) => sectionIds.includes(id)) ?? [];
  const place = shared.length > 0 && { sections: shared, lastSectionId: old?.lastSectionId === gameSection ? undefined : old?.lastSectionId };
  return { userId, name, csrfToken: "", pendingWrites: 0, needsAttention: 0, needsLogin: false, signIn: old?.signIn, contact: old?.contact, ...place };
}

/** Makes the leader who has just signed in the phone's. */
export function adopt({ state, userId, name, sectionIds }: SignIn): Promise<void> {
  return write(async (tx) => {
    // With nobody stored there is nothing to tap yet.
    if (!(await accountIn(tx))) return;
    await save(tx, { ...(await accountOf(tx, userId, name, sectionIds)), csrfToken: "", needsLogin: false, signIn: state, unconfirmed: undefined });
  });
}

/** Records that the session may be about to become a helper's. */
export function doubt(): Promise<void> {
  return write(async (tx) => {
    const account = await accountIn(tx);
    if (account) await save(tx, { ...account, signIn: randomId(), unconfirmed: true });
  });
}

/** Ends the doubt about a leader, unless there has been another sign-in since this copy of their account was read. */
export function confirm({ userId, signIn }: Account): Promise<void> {
  return write(async (tx) => {
    const account = await accountIn(tx);
    if (account?.userId === userId && account.signIn === signIn) await save(tx, { ...account, unconfirmed: undefined });
  });
}

export const fetchSession = (): Promise<Session> => request<Session>("/api/admin/session", { expect: "csrfToken" });

/**
 * The server gives every helper the user id 0. Taps are stored under an id, so
 * each pass gets its own from the 48 random bits that end its UUID. It is negative, so it is no leader's.
 */
const idOf = ({ user, pass }: Session): number => (pass ? -1 - parseInt(pass.id.slice(-12), 16) : user.osmUserId);

async function accountFor(tx: Transaction, session: Session): Promise<Account> {
  const { user, pass, csrfToken, needsAttention, needsLogin, toConfirm, care } = session;
  return { ...(await accountOf(tx, idOf(session), user.name)), pass, csrfToken, needsAttention, needsLogin, toConfirm, care, contact: stamp().contact };
}

/** Makes the phone a helper's. As for any sign-in, `signIn` changes, so that a late answer about the session before is ignored. */
export const adoptHelper = (session: Session): Promise<unknown> =>
  write(async (tx) => save(tx, { ...(await accountFor(tx, session)), signIn: randomId(), unconfirmed: undefined }));

/**
 * Stores that a pass has ended, if that is what a request failed with, so that the app knows with no signal too. `asked` is the
 * account that made it. The reasons that the helper gave go too, since the phone would no longer hear if a leader removed one.
 */
export async function noteEndOfPass(asked: Account | undefined, error: unknown): Promise<void> {
  if (!asked?.pass || !(error instanceof Failure) || !error.signedOut) return;
  await write(async (tx) => {
    const now = await accountIn(tx);
    if (now?.pass && now.signIn === asked.signIn) await save(tx, { ...withoutReasons(now, () => true), pass: { ...now.pass, ended: true } });
  });
}

/** Asks the server who is signed in, and stores the answer. */
export async function renewSession(): Promise<Account> {
  const before = await read(accountIn);
  const session = await fetchSession().catch(async (error: unknown) => {
    await noteEndOfPass(before, error);
    throw error;
  });
  const { csrfToken, pendingWrites, pending, needsAttention } = session;
  const saved = await write(async (tx) => {
    const now = await accountIn(tx);
    // After a sign-in or a sign-out, the answer may be about the session before.
    if (now?.signIn !== before?.signIn || (before && !now)) return undefined;
    const account = await accountFor(tx, session);
    if (csrfToken !== now?.csrfToken) account.unconfirmed = undefined;
    if (needsAttention === 0) account.questions = undefined;
    // The server's count could include an entry that the phone still counts too.
    if ((await inDoubt(tx, account.userId)).length === 0) Object.assign(account, { pendingWrites, pending });
    await save(tx, account);
    return account;
  }, "relaxed");
  return saved ?? renewSession();
}
