// The operations that the screens call: awarding, undoing, and changes that need the server.
import { asFailure, Failure, request, sectionPath, type Call } from "./api.ts";
import { keepBurst, lastAction } from "./burst.ts";
import { gameSection } from "./game.ts";
import { renewSession } from "./store/account.ts";
import { renewScores, saveSettings, updateAccount } from "./store/copies.ts";
import type { Account, Change, Entry } from "./store/db.ts";
import { addAwards } from "./store/entries.ts";
import { randomId } from "./store/pack.ts";
import { undoChanges } from "./store/undo.ts";
import { keepStorage } from "./install.ts";
import { onPhone } from "./rows.ts";
import { newSignIn, noticeSignIn } from "./sign-in.ts";
import { notify, snapshotOf, state, toast, update } from "./state.ts";
import { endSession, reader, rereadAccount, sendAll, sender } from "./sync.ts";
import type { Scores, Settings } from "./types.ts";
import { aboutLeader, count, listChanges, moment } from "./words.ts";

export const report = (error: unknown): void => notify(asFailure(error).message);

/** Stores something in the name of whoever is known to be signed in, in the section on the screen, and starts to send it. */
export async function asLeader(store: (account: Account, sectionId: number) => Promise<void>): Promise<void> {
  const shown = state;
  // Another tab may have signed someone in. Nothing is awaited otherwise, so that a tap survives a page that is closing.
  if (newSignIn()) await noticeSignIn();
  const { account, sectionId } = state;
  if (!account || account.unconfirmed) throw new Failure("unconfirmed", "The app does not know yet who is signed in.");
  const sameSection = sectionId === shown.sectionId && (sectionId !== gameSection || account.userId === shown.account?.userId);
  if (sectionId === undefined || !sameSection) throw new Failure("changed", `${account.name} has signed in on this phone.`);
  await store(account, sectionId);
  void sender.run();
}

/** What to call if the dock undoes an action, by its first entry. */
const onUndo = new WeakMap<Entry, () => void>();

/** `onTakenBack` is called if the award cannot be saved, or if the dock undoes it. */
export function award(changes: Change[], onTakenBack?: () => void): void {
  toast();
  asLeader(async (account, sectionId) => {
    const burst = keepBurst();
    // A form with a reason is a burst of its own, which is how History knows the awards that share its note.
    const action = await addAwards(account, sectionId, changes.some(({ note }) => note.trim()) ? randomId() : burst, changes);
    keepBurst();
    if (action[0] && onTakenBack) onUndo.set(action[0], onTakenBack);
    update({ undoable: [...state.undoable, action] });
  }).catch((error: unknown) => {
    notify(`${listChanges(changes)} was not saved. ${asFailure(error).message}`);
    onTakenBack?.();
  });
  keepStorage();
}

export function undoLastAction(): void {
  const action = lastAction(state);
  const [first] = action;
  if (!first) return;
  const changes = action.flatMap((entry) => entry.changes);
  keepBurst();
  update({ undoable: state.undoable.slice(0, -1) });
  asLeader((account) => undoChanges(account, first.sectionId, changes)).then(() => {
    onUndo.get(first)?.();
    toast(`Undone: ${listChanges(changes)}`);
  }, report);
}

export function chooseSection(sectionId: number): void {
  update({ sectionId, scoresFailure: undefined });
  if (state.account) updateAccount(state.account.userId, { lastSectionId: sectionId }).catch(report);
  void reader.run();
}

/** Makes a change that needs the server now, as the leader on screen and never as another. */
export async function command<T>(path: string, call: Call<T>): Promise<T> {
  const { account } = state;
  const send = (token = ""): Promise<T> => request(path, { method: "POST", ...call, headers: { ...call.headers, "X-CSRF-Token": token } });
  try {
    return await send(account?.csrfToken);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.status === 401) update({ linkFailure: error });
    // The server may have just learnt from OSM that the leader's login or section has gone.
    if (error.code === "auth_revoked" || error.code === "forbidden") void rereadAccount();
    if (error.code !== "csrf_invalid") throw error;
    const now = await renewSession();
    if (now.userId !== account?.userId) throw new Failure(error.code, `${now.name} has signed in on this phone, so nothing was changed.`);
    return send(now.csrfToken);
  }
}

/** Has the server read OSM now, and throws the reason if it did not. */
export async function readOSM(): Promise<void> {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  const scores = command<Scores>(sectionPath(sectionId, "refresh"), { expect: "patrols" });
  try {
    await renewScores(account.userId, sectionId, () => scores);
    const { notRefreshed, fetchedAt } = await scores;
    if (notRefreshed) throw new Failure(notRefreshed.reason, `${aboutLeader(notRefreshed.message)} These totals are from ${moment(fetchedAt)}.`);
    update({ unrefreshed: undefined });
  } catch (error) {
    update({ unrefreshed: snapshotOf(state, sectionId)?.fetchedAt });
    throw error;
  } finally {
    void reader.run();
  }
}

/** Call this before anything that acts on a section's totals. It sends the section's awards, and if any stay on this phone it throws that `what` would miss them. */
export async function sendAllFor(sectionId: number, what: string): Promise<void> {
  await sendAll();
  const waiting = onPhone(state, sectionId).length;
  if (waiting > 0) throw new Failure("waiting", `${what} would miss ${count(waiting, "award")} still on this phone. ${state.sendFailure?.message ?? ""}`);
}

/** Changes one setting. The rest are not sent, since the section's other leaders may be changing those. */
export async function editSettings(part: string, body: object): Promise<void> {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  await saveSettings(account.userId, sectionId, await command<Settings>(sectionPath(sectionId, part), { method: "PUT", body, expect: "patrolColors" }));
}

export async function signOut(): Promise<void> {
  await sendAll();
  try {
    await command("/admin/logout", {});
  } catch (error) {
    if (!(error instanceof Failure) || !error.signedOut) throw error;
  }
  await endSession();
}
