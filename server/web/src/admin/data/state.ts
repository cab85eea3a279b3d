// What the screens show: a copy of IndexedDB, and what this tab knows of the connection.
import { asFailure, type Failure } from "./api.ts";
import { gameSection } from "./game.ts";
import { accountIn } from "./store/copies.ts";
import { read, type Account, type Entry, type Snapshot } from "./store/db.ts";
import type { Link, Pass, Section } from "./types.ts";
import { setCaretaker } from "./words.ts";

export interface State {
  loaded: boolean;
  /** What became of the request for the code of the screens other than Points. */
  otherScreens?: "loaded" | "failed";
  account?: Account;
  snapshots: Snapshot[];
  /** The signed-in leader's own. */
  entries: Entry[];
  /** The actions of this tab's burst that the dock can undo, oldest first, each as it was stored. */
  undoable: Entry[][];
  /** What other leaders left on this phone. */
  othersEntries: Entry[];
  /** This tab's section, if the leader has any yet. */
  sectionId?: number;
  /** Why the session could not be read, the last time that was tried. */
  linkFailure?: Failure;
  /** The server is taking so long to answer that the totals may be behind. */
  slow?: boolean;
  /** Why entries wait, and until when. */
  sendFailure?: Failure;
  nextSendAt?: number;
  /** Why this tab's section could not be read. */
  scoresFailure?: Failure;
  /** The `fetchedAt` of totals that the leader asked in vain to have read again. */
  unrefreshed?: string;
  storageFailure?: Failure;
  /** Raised when the history, or the boards, may have changed on the server. */
  scoresTick: number;
  boardsTick: number;
  /** The token of a pass that this tab was opened with, until it is redeemed or declined. */
  offeredPass?: string;
  /** A passing message. */
  toast?: string;
  /** A message that stays until the leader dismisses it. */
  notice?: string;
}

export let state: State = { loaded: false, snapshots: [], entries: [], undoable: [], othersEntries: [], scoresTick: 0, boardsTick: 0 };

const listeners: (() => void)[] = [];

export function onChange(listener: () => void): void {
  listeners.push(listener);
}

export function update(change: Partial<State>): void {
  state = { ...state, ...change };
  for (const listener of listeners) listener();
}

export function sectionsOf(account: Account | undefined): Section[] {
  const sections = account?.sections ? [...account.sections, { id: gameSection, name: "Game teams", groupName: "" }] : [];
  return sections.filter(({ id }) => !account?.pass || id === account.pass.sectionId);
}

export const sectionName = (s: State, sectionId: number): string => sectionsOf(s.account).find(({ id }) => id === sectionId)?.name ?? "Another section";

/** Reads IndexedDB again, in one transaction, so that no award is seen in two places or in none. */
export async function load(): Promise<void> {
  try {
    const [account, snapshots, entries] = await read((tx) =>
      Promise.all([accountIn(tx), tx.objectStore("snapshots").getAll(), tx.objectStore("client-outbox").getAll()]),
    );
    const own = ({ userId }: Entry): boolean => userId === account?.userId;
    setCaretaker(account?.care?.contact);
    const ids = sectionsOf(account).map(({ id }) => id);
    update({
      loaded: true,
      storageFailure: undefined,
      account,
      snapshots,
      entries: entries.filter(own),
      othersEntries: entries.filter((entry) => !own(entry)),
      sectionId: [state.sectionId, account?.lastSectionId, ids[0]].find((id) => id !== undefined && ids.includes(id)),
    });
  } catch (error) {
    update({ loaded: true, storageFailure: asFailure(error) });
  }
}

let toastTimer: ReturnType<typeof setTimeout>;

/** Shows a passing message, or with none takes the last one away. */
export function toast(message?: string): void {
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => update({ toast: undefined }), 6000);
  update({ toast: message });
}

export const notify = (notice?: string): void => update({ notice });

export const rereadBoards = (): void => update({ boardsTick: state.boardsTick + 1 });

export const unsent = (s: State): Entry[] => s.entries.filter((entry) => !entry.refusal);

export const signedOut = (s: State): boolean => Boolean(s.linkFailure?.signedOut);

/** Why OSM refuses this tab's section to the leader, if it does. */
export const sectionRefusal = ({ scoresFailure }: State): Failure | undefined => (scoresFailure?.code === "forbidden" ? scoresFailure : undefined);

/** Whether this is a helper whose pass does not work now, and may again. Their taps wait on the phone. */
export const passOnHold = (s: State): boolean => s.linkFailure?.code === "on_hold" && !passEnded(s);

/** Whether this is a helper whose pass has ended. Out of reach of the server, that goes by what it last said, and by the pass's expiry. */
export function passEnded(s: State): boolean {
  const { pass, contact } = s.account ?? {};
  if (pass?.ended) return true;
  if (!pass || !(s.linkFailure ?? s.slow)) return false;
  return signedOut(s) || Date.now() + (contact?.skew ?? 0) > Date.parse(pass.expiresAt);
}

/** Returns the passes and links, in all the leader's sections, that wait to be confirmed or ended. */
export const waitingGrants = ({ account }: State): (Pass | Link)[] => [...(account?.toConfirm?.passes ?? []), ...(account?.toConfirm?.links ?? [])];

export const snapshotOf = (s: State, sectionId = s.sectionId): Snapshot | undefined => s.snapshots.find((snapshot) => snapshot.sectionId === sectionId);

export interface ScreenProps {
  s: State;
  sectionId: number;
}
