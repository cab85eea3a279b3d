// The background work: when the outbox is sent, and when the server's data is read again.
import { asFailure, request, sectionPath } from "./api.ts";
import { endBurst } from "./burst.ts";
import { gameSection } from "./game.ts";
import { confirm, forgetAccount, renewSession } from "./store/account.ts";
import { forgetSection, renewScores, saveOwnAwards, saveSettings, updateAccount } from "./store/copies.ts";
import { onWrite, type Account } from "./store/db.ts";
import { drain } from "./store/outbox.ts";
import { forgetBlankedReasons } from "./store/reasons.ts";
import { reloadIfUpdated, sendInBackground } from "./install.ts";
import { Job, throttle } from "./job.ts";
import { isLive, listen, stopListening } from "./live.ts";
import { noticeSignIn } from "./sign-in.ts";
import { load, onChange, rereadBoards, sectionsOf, signedOut, snapshotOf, state, unsent, update } from "./state.ts";
import type { AwardPage, Scores, SectionList, Settings } from "./types.ts";

const pollMs = { quiet: 60_000, busy: 5000 };
const slowMs = 3000;
/** Each section that is fetched ahead of need costs the leader a call to OSM. */
const mostSectionsAhead = 5;

/** When the last Retry-After ends, by `performance.now()`, which a change of the phone's clock does not affect. */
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
    void rereader.run();
  } catch (error) {
    const failure = asFailure(error);
    holdUntil = performance.now() + failure.retryAfterMs;
    update({ sendFailure: failure, nextSendAt: sender.failed(failure.retryAfterMs) });
    if (failure.status === 401) update({ linkFailure: failure });
    sendInBackground();
  }
});

async function readSection(account: Account, sectionId: number): Promise<void> {
  const { userId, pass } = account;
  async function fetchScores(): Promise<Scores> {
    const scores = await request<Scores>(sectionPath(sectionId, "scores"), { expect: "patrols" }).catch(async (error: unknown) => {
      if (asFailure(error).code === "forbidden") await forgetSection(userId, sectionId);
      throw error;
    });
    // A helper may not ask for the settings, and gets them with the scores.
    if (scores.settings) await saveSettings(userId, sectionId, scores.settings);
    if (scores.ownAwards) await Promise.all([saveOwnAwards(userId, scores.ownAwards), forgetBlankedReasons(account, scores.ownAwards)]);
    return scores;
  }
  const [overtaken] = await Promise.all([
    renewScores(userId, sectionId, fetchScores),
    !pass && request<Settings>(sectionPath(sectionId, "settings"), { expect: "patrolColors" }).then((settings) => saveSettings(userId, sectionId, settings)),
  ]);
  if (overtaken) void rereader.run();
}

/** The token of the session whose sections were last read. */
let sectionsReadFor: string | undefined;
/**
 * The account as it was when the page last came into view, if it was unconfirmed.
 * Any joining had ended by then, so the server's next answer settles it. A page
 * that only looks on from another window could ask in the middle of one.
 */
let inDoubt: Account | undefined;

async function readSession(): Promise<Account> {
  const unconfirmed = inDoubt;
  const timer = setTimeout(() => update({ slow: true }), slowMs);
  let answered = true;
  try {
    return await renewSession();
  } catch (error) {
    answered = asFailure(error).status === 401;
    throw error;
  } finally {
    clearTimeout(timer);
    if (state.slow) update({ slow: false });
    if (answered && unconfirmed && state.account?.unconfirmed) await confirm(unconfirmed);
  }
}

async function readAccount(): Promise<Account> {
  const account = await readSession();
  // The server is answering again, so the outbox is sent now and not at the end of its backoff.
  if (state.linkFailure) void sender.run();
  update({ linkFailure: undefined });
  if (sectionsReadFor !== account.csrfToken || !account.sections) {
    const { sections, message } = await request<SectionList>("/api/admin/sections", { expect: "sections" });
    await updateAccount(account.userId, { sections, sectionsMessage: message });
    for (const { sectionId } of state.snapshots) {
      if (sectionId !== gameSection && !sections.some(({ id }) => id === sectionId)) await forgetSection(account.userId, sectionId);
    }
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

/** Keeps the awards that need a leader's answer, from every section, so that Check can show them with no signal. */
async function readQuestions({ userId, needsAttention }: Account): Promise<void> {
  const questions: Account["questions"] = [];
  let found = 0;
  for (const { id } of state.account?.sections ?? []) {
    if (found >= needsAttention) break;
    // The Check screen says so if any are missing, and the next read tries again.
    const page = await request<AwardPage>(sectionPath(id, "awards?status=conflict,failed&limit=500"), { expect: "awards" }).catch(() => undefined);
    const awards = (page ?? state.account?.questions?.find(({ sectionId }) => sectionId === id))?.awards ?? [];
    if (awards.length > 0) questions.push({ sectionId: id, awards });
    found += page?.awards.length ?? 0;
  }
  if (needsAttention > 0) await updateAccount(userId, { questions });
}

export const reader: Job = new Job(async () => {
  let account: Account;
  try {
    account = await readAccount();
  } catch (error) {
    const failure = asFailure(error);
    // Losing the signal does not bring an ended session back.
    if (!signedOut(state) || !state.account) update({ linkFailure: failure });
    // This makes the open screen fetch its own data, so that it fails too and says that its copy is old.
    update({ scoresTick: state.scoresTick + 1 });
    if (!document.hidden) reader.failed(failure.retryAfterMs);
    return;
  }
  const { sectionId } = state;
  if (sectionId === undefined) return;
  listen(account.csrfToken, onEvent);
  update({ scoresTick: state.scoresTick + 1 });
  try {
    await Promise.all([readSection(account, sectionId), readQuestions(account)]);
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

/** Each tap in the section is a reason to read it again, and a read takes several of the leader's 20 requests a second. */
const waitToReread = throttle(1000, 20);
const rereader: Job = new Job(() => waitToReread().then(() => void reader.run()));

/** Looks in the latest history for recent reasons that a leader has blanked, perhaps on another phone. */
export const reasonChecker = new Job(async () => {
  const { account, sectionId } = state;
  if (!account || account.pass || sectionId === undefined || !account.reasons?.some((reason) => reason.sectionId === sectionId)) return;
  await request<AwardPage>(sectionPath(sectionId, "awards?limit=100"), { expect: "awards" })
    .then(({ awards }) => forgetBlankedReasons(account, awards))
    .catch(asFailure);
});

function onEvent(type: string): void {
  if (type !== "refresh-scores") rereadBoards();
  // Another section's change can alter the counts in the header.
  if (type !== "refresh-boards" && !document.hidden) void rereader.run();
}

/** Reads who is signed in, and also their sections. */
export function rereadAccount(): Promise<void> {
  sectionsReadFor = undefined;
  return reader.run();
}

export async function wake(): Promise<void> {
  await noticeSignIn().catch(asFailure);
  await load();
  inDoubt = state.account?.unconfirmed ? state.account : undefined;
  void sender.run();
  void rereadAccount();
  void reasonChecker.run();
}

/** Ends the time for Undo, and sends all that can be sent now. */
export async function sendAll(): Promise<void> {
  endBurst();
  // This waits for any tap that is still being stored.
  await load();
  await sender.run();
}

/** A browser may stop a hidden page at any time. */
async function onHidden(): Promise<void> {
  if (unsent(state).length > 0) sendInBackground();
  await sendAll();
  reloadIfUpdated();
}

export async function endSession(): Promise<void> {
  stopListening();
  update({ toast: undefined, notice: undefined });
  await forgetAccount();
  await reader.run();
}

export async function start(): Promise<void> {
  await noticeSignIn().catch(asFailure);
  onWrite(load);
  let token: string | undefined;
  // Every tab watches the stored entries, so it also sends those that a closed tab left behind.
  onChange(() => {
    if (unsent(state).length > 0 && sender.idle) sender.runIn(pollMs.busy);
    if (token === state.account?.csrfToken) return;
    token = state.account?.csrfToken;
    // Someone has just signed in, so the session has not ended, whatever this tab last heard.
    if (token === "" && signedOut(state)) update({ linkFailure: undefined });
    void sender.run();
    void reader.run();
  });
  await wake();
  addEventListener("online", () => void wake());
  addEventListener("offline", () => void reader.run());
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) onHidden().catch(asFailure);
    else void wake();
  });
}
