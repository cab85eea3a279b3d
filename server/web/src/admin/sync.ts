// When to send and when to read. Nothing here needs a tap.
import { asFailure, request, sectionPath } from "./api.ts";
import { forgetAccount, renewScores, saveSession, saveSettings, updateAccount } from "./data/copies.ts";
import { onWrite, type Account } from "./data/db.ts";
import { drain, fetchSession } from "./data/outbox.ts";
import { freeze, timeToFreeze } from "./data/taps.ts";
import { reloadIfUpdated, sendInBackground } from "./install.ts";
import { Job } from "./job.ts";
import { isLive, listen, stopListening } from "./live.ts";
import { load, onChange, sectionsOf, signedOut, snapshotOf, state, unsent, update } from "./state.ts";
import type { Scores, SectionList, Settings } from "./types.ts";

const pollMs = { quiet: 60_000, busy: 5000 };
/** Each section that is fetched ahead of need costs the leader a call to OSM. */
const mostSectionsAhead = 5;

const freezer: Job = new Job(async () => {
  try {
    if (await freeze("due")) void sender.run();
    freezer.succeeded();
    if (state.taps.length > 0) freezer.runIn(timeToFreeze(state.taps, Date.now()));
  } catch (error) {
    update({ storageFailure: asFailure(error) });
    freezer.failed();
  }
});

/** The end of the last Retry-After, on a clock that cannot be put back. */
let holdUntil = 0;

export const sender: Job = new Job(async () => {
  if (unsent(state).length === 0) {
    sender.succeeded();
    update({ sendFailure: undefined });
    return;
  }
  if (performance.now() < holdUntil) {
    sender.runIn(holdUntil - performance.now());
    return;
  }
  try {
    await drain();
    sender.succeeded();
    update({ sendFailure: undefined, linkFailure: undefined });
    void reader.run();
  } catch (error) {
    const failure = asFailure(error);
    holdUntil = performance.now() + failure.retryAfterMs;
    update({ sendFailure: failure, nextSendAt: sender.failed(failure.retryAfterMs) });
    if (failure.status === 401) update({ linkFailure: failure });
    sendInBackground();
  }
});

async function readSection({ userId }: Account, sectionId: number): Promise<void> {
  const [overtaken] = await Promise.all([
    renewScores(userId, sectionId, () => request<Scores>(sectionPath(sectionId, "scores"), { expect: "patrols" })),
    request<Settings>(sectionPath(sectionId, "settings"), { expect: "patrolColors" }).then((settings) => saveSettings(userId, sectionId, settings)),
  ]);
  if (overtaken) void reader.run();
}

/** The token of the session whose sections were last read. */
let sectionsReadFor: string | undefined;
let signOuts = 0;

async function readAccount(): Promise<Account | undefined> {
  const before = signOuts;
  const session = await fetchSession();
  if (signOuts !== before) return undefined;
  const account = await saveSession(session);
  // The way is open again, so entries need not sit out their backoff.
  if (state.linkFailure) void sender.run();
  update({ linkFailure: undefined });
  if (sectionsReadFor !== account.csrfToken || !account.sections) {
    const { sections, message } = await request<SectionList>("/api/admin/sections", { expect: "sections" });
    await updateAccount(account.userId, { sections, sectionsMessage: message });
    sectionsReadFor = account.csrfToken;
    void readAhead(account);
  }
  return account;
}

/** Gets the sections that have never been opened, so that they too open with no signal. */
async function readAhead(account: Account): Promise<void> {
  for (const { id } of sectionsOf(state.account).slice(0, mostSectionsAhead)) {
    // A failure is reported when the leader opens the section.
    if (id !== state.sectionId && !snapshotOf(state, id)?.patrols) await readSection(account, id).catch(() => undefined);
  }
}

export const reader: Job = new Job(async () => {
  let account: Account | undefined;
  try {
    account = await readAccount();
  } catch (error) {
    const failure = asFailure(error);
    // Losing the signal does not bring an ended session back.
    if (!signedOut(state) || !state.account) update({ linkFailure: failure });
    // The open screen tries too, and so learns that its copy is old.
    update({ scoresTick: state.scoresTick + 1 });
    if (!document.hidden) reader.failed(failure.retryAfterMs);
    return;
  }
  const { sectionId } = state;
  if (!account || sectionId === undefined) return;
  listen(account.csrfToken, onEvent);
  update({ scoresTick: state.scoresTick + 1 });
  try {
    await readSection(account, sectionId);
    update({ scoresFailure: undefined });
    reader.succeeded();
    if (!document.hidden) reader.runIn(account.pendingWrites > 0 || !isLive() ? pollMs.busy : pollMs.quiet);
  } catch (error) {
    const failure = asFailure(error);
    if (failure.code === "forbidden") sectionsReadFor = undefined;
    if (sectionId === state.sectionId) update({ scoresFailure: failure });
    if (!document.hidden) reader.failed(failure.retryAfterMs);
  }
});

function onEvent(type: string): void {
  if (type !== "refresh-scores") update({ boardsTick: state.boardsTick + 1 });
  // Another section's change can alter the counts in the header.
  if (type !== "refresh-boards" && !document.hidden) void reader.run();
}

function wake(): void {
  sectionsReadFor = undefined;
  void freezer.run();
  void sender.run();
  void reader.run();
}


/** Sends what is gathering at once: a phone in a pocket runs no timers. */
async function onHidden(): Promise<void> {
  await freeze("all");
  if (unsent(state).length > 0) sendInBackground();
  await sender.run();
  reloadIfUpdated();
}

export async function endSession(): Promise<void> {
  signOuts++;
  stopListening();
  await forgetAccount();
  await reader.run();
}

export async function start(): Promise<void> {
  onWrite(load);
  let token: string | undefined;
  // These also take over the work of a tab that has closed.
  onChange(() => {
    if (state.taps.length > 0 && freezer.idle) void freezer.run();
    if (unsent(state).length > 0 && sender.idle) sender.runIn(pollMs.busy);
    if (token === state.account?.csrfToken) return;
    token = state.account?.csrfToken;
    void sender.run();
    void reader.run();
  });
  await load();
  wake();
  addEventListener("online", wake);
  addEventListener("offline", () => void reader.run());
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) onHidden().catch(asFailure);
    else wake();
  });
}
