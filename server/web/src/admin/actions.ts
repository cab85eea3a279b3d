// What the screens can ask for.
import { asFailure, Failure, request, sectionPath, type Call } from "./api.ts";
import { renewScores, saveSession, saveSettings, updateAccount } from "./data/copies.ts";
import type { Change } from "./data/db.ts";
import { fetchSession } from "./data/outbox.ts";
import { addTaps, freeze, undoTaps } from "./data/taps.ts";
import { keepStorage } from "./install.ts";
import { state, toast, update } from "./state.ts";
import { endSession, reader } from "./sync.ts";
import type { Scores, Settings, SettingsChange } from "./types.ts";

export const report = (error: unknown): void => toast(asFailure(error).message);

export function award(changes: Change[]): void {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  addTaps(account, sectionId, changes).catch((error: unknown) => toast(`Those points were not saved. ${asFailure(error).message}`));
  keepStorage();
}

export function undo(): void {
  undoTaps(state.taps).then((inTime) => toast(inTime ? "Undone." : "Some had just been sent. Undo those in History."), report);
}

export function chooseSection(sectionId: number): void {
  update({ sectionId, scoresFailure: undefined });
  if (state.account) updateAccount(state.account.userId, { lastSectionId: sectionId }).catch(report);
  void reader.run();
}

/** Makes a change that needs the server now, as the leader on screen and never as another. */
export async function command<T>(path: string, call: Call<T>): Promise<T> {
  const { account } = state;
  const send = (token = ""): Promise<T> => request(path, { method: "POST", ...call, headers: { "X-CSRF-Token": token } });
  try {
    return await send(account?.csrfToken);
  } catch (error) {
    if (!(error instanceof Failure)) throw error;
    if (error.status === 401) {
      update({ linkFailure: error });
      throw new Failure(error.code, "Your session has ended. Sign in, then try again.", error.status);
    }
    if (error.code !== "csrf_invalid") throw error;
    const now = await saveSession(await fetchSession());
    if (now.userId !== account?.userId) throw new Failure(error.code, `${now.name} has signed in on this phone, so nothing was changed.`);
    return send(now.csrfToken);
  }
}

export async function readOSM(): Promise<void> {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  await renewScores(account.userId, sectionId, () => command<Scores>(sectionPath(sectionId, "refresh"), { expect: "patrols" }));
  await reader.run();
}

/** Edits the settings as the server has them now, since the section's other leaders share them. */
export async function editSettings(edit: (settings: Settings) => SettingsChange): Promise<void> {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  const path = sectionPath(sectionId, "settings");
  const body = edit(await request<Settings>(path, { expect: "patrolColors" }));
  await saveSettings(account.userId, sectionId, await command<Settings>(path, { method: "PUT", body, expect: "patrolColors" }));
}

export async function signOut(): Promise<void> {
  await freeze("all");
  try {
    await command("/admin/logout", {});
  } catch (error) {
    if (!(error instanceof Failure) || error.status !== 401) throw error;
  }
  await endSession();
}
