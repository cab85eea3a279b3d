// The stored format. To change it, raise `version` and add a step to upgrade.ts.
import { openDB, type DBSchema, type IDBPDatabase, type IDBPTransaction } from "idb";
import type { Award, OwnAward, Pass, Patrol, Pending, Section, Session, Settings, ToConfirm } from "../types.ts";
import type { Contact, Stamp } from "./age.ts";
import { toVersion2 } from "./upgrade.ts";

/** Whose an award is, and where it goes. */
export interface Origin {
  userId: number;
  userName: string;
  sectionId: number;
  made: Stamp;
  /** The most points in one award under the pass, if a helper made it. */
  passLimit?: number;
}

export interface Change {
  patrolId: string;
  patrolName: string;
  points: number;
  note: string;
  /** The burst of an award that is shown, or is to be undone. */
  burst?: string;
}

/** The award to take back: by its id, or by its place in a submission whose receipt has not come. `belowZero` says that the leader agreed to a negative total. */
export type Undo = { award: Change; belowZero?: boolean } & ({ awardId: string } | { submission: Entry; index: number });

/** A submission or an undo. Once it has been tried, its key and changes are fixed, since the server may already have them. */
export interface Entry extends Origin {
  /** Its place in the queue, which IndexedDB assigns. */
  seq?: number;
  key: string;
  /** Empty for an undo. A change keeps its id when its entry is joined to another. */
  changes: (Change & { id: string })[];
  /** Names the series of taps that it is part of: see burst.ts. */
  burst?: string;
  undo?: Undo;
  /** Counted before each request, so that 0 proves that the server has not seen it. */
  tries: number;
  firstTry?: Stamp;
  /** Whether sending has failed since it was made. If so, the server is asked to let it linger. */
  queued: boolean;
  /** The server's reason for refusing it. It is then neither sent nor counted. */
  refusal?: string;
  refusalStatus?: number;
  /** The undos that were queued for it when it was refused. They are queued again if it is. */
  heldUndos?: Entry[];
  /** The section's totals without this entry, kept for its leader's return if they leave before it is answered. */
  totalsBefore?: Patrol[];
}

/** An award of a helper's that the server has taken. A helper cannot read the history, so their phone keeps these, with what it last heard of each. */
export interface Sent extends Change, Partial<Omit<OwnAward, "note">> {
  /** Its id on the phone, and on the server. */
  id: string;
  awardId: string;
  at: number;
}

/** An amount of points as it stands in a form. */
export interface Typed {
  text: string;
  /** A phone's number pad has no minus, so a button sets this. It is kept apart from the text, which is replaced when the leader types over it. */
  takeAway: boolean;
}

/** A form that has not been awarded. Each form has fields of its own besides the note. */
export interface Draft {
  at: number;
  fields: { note: string };
}

/** How the leader turns a game's scores into points for patrols. */
export interface Game {
  sectionId?: number;
  /** Each team's patrol, by their ids. It is empty for a team that plays for none. */
  playsFor?: Record<string, string>;
  byScore?: boolean;
  /** As typed: the winner's points, and how many fewer each place gets. */
  first?: string;
  step?: string;
  /** When points were last given, and for which scores. */
  given?: { at: number; scores: string };
}

/** A note that the server has taken, with the awards that have it. Those show when a leader has blanked it. */
export interface Reason {
  sectionId: number;
  note: string;
  awardIds: string[];
}

/** A request to end a term that has had no answer. It is kept so that the next try has the same key, and cannot reset the totals twice. */
export interface Ending {
  key: string;
  name: string;
  reset: boolean;
  firstTry: Stamp;
}

/** The leader or helper whom the server last named. */
export interface Account {
  /** A leader's id in OSM. A helper's is negative: see account.ts. */
  userId: number;
  name: string;
  /** Only a helper has these. `ended` is set once the server has said so. */
  pass?: Pass & { ended?: boolean };
  sent?: Sent[];
  /** The server's ids of the latest changes from this phone, with which an Undo that is already on the screen can take them back. */
  accepted?: { id: string; awardId?: string }[];
  /** It is valid only with the session cookie that it came with, so the server refuses it from any other leader. Empty just after a sign-in. */
  csrfToken: string;
  pendingWrites: number;
  pending?: Pending;
  needsAttention: number;
  needsLogin: boolean;
  sections?: Section[];
  /** Why there are no sections. */
  sectionsMessage?: string;
  lastSectionId?: number;
  reasons?: Reason[];
  /** By section id. */
  endings?: Record<number, Ending | undefined>;
  /** By section and form: see points/draft.tsx. */
  drafts?: Record<string, Draft>;
  game?: Game;
  /** The conflicts and failures that needsAttention counts. */
  questions?: { sectionId: number; awards: Award[] }[];
  /** The passes and links that wait for a leader since a restore. */
  toConfirm?: ToConfirm;
  /** Who looks after the server. */
  care?: Session["care"];
  contact?: Contact;
  /** Names the last sign-in or joining seen on this phone. */
  signIn?: string;
  /** Whether the browser's session may have become someone else's since: see account.ts. */
  unconfirmed?: boolean;
  /** The key of the newest entry of another leader's that this one has chosen to hide. */
  hiddenEntry?: string;
}

/** A section as the server last showed it. Its totals hold none of this phone's entries. */
export interface Snapshot {
  sectionId: number;
  /** Raised by every change of the totals, so that a slow reply cannot replace a newer one. */
  revision: number;
  patrols?: Patrol[];
  fetchedAt?: string;
  stale?: boolean;
  settings?: Settings;
}

interface Schema extends DBSchema {
  "client-outbox": { key: number; value: Entry };
  // The rest are copies of what the server has, for one leader at a time.
  account: { key: "current"; value: Account };
  snapshots: { key: number; value: Snapshot };
  replies: { key: string; value: unknown };
}

const stores = ["client-outbox", "account", "snapshots", "replies"] as const;
export type Transaction<Mode extends IDBTransactionMode = "readwrite"> = IDBPTransaction<Schema, typeof stores, Mode>;

const version = 2;
let connection: Promise<IDBPDatabase<Schema>> | undefined;

function connect(): Promise<IDBPDatabase<Schema>> {
  return (connection ??= openDB<Schema>("patrolsync", version, {
    upgrade(db, from, _to, upgrading) {
      const tx = upgrading as unknown as Transaction<"versionchange">;
      // An abort is reported by openDB.
      tx.done.catch(() => undefined);
      // A new service worker starts while the page before it may still be in use, and that page could no longer store a tap.
      if (!("document" in globalThis)) {
        tx.abort();
        return;
      }
      if (from < 1) {
        db.createObjectStore("client-outbox", { keyPath: "seq", autoIncrement: true });
        db.createObjectStore("account");
        db.createObjectStore("snapshots", { keyPath: "sectionId" });
        db.createObjectStore("replies");
      }
      if (from === 1) toVersion2(tx).catch(() => abort(tx));
    },
    // A newer version of the app, in another tab, cannot upgrade the database until this connection closes.
    blocking: disconnect,
  }));
}

function disconnect(): void {
  connection?.then((db) => db.close()).catch(() => undefined);
  connection = undefined;
}

const underWay = new Set<{ abort: () => void }>();
/** Set while the browser keeps this page for its Back button. It resolves when the page is shown again. */
let putAway: Promise<unknown> | undefined;

function abort(tx: { abort: () => void }): void {
  try {
    tx.abort();
  } catch {
    // It has committed, or has aborted itself.
  }
}

// WebKit freezes such a page with its transactions still open, and they then
// block every later page: the app would stay blank after a sign-in.
addEventListener("pagehide", () => {
  putAway = new Promise((resolve) => addEventListener("pageshow", resolve, { once: true })).then(() => (putAway = undefined));
  underWay.forEach(abort);
});

async function transact<Mode extends IDBTransactionMode, T>(mode: Mode, durability: IDBTransactionDurability, work: (tx: Transaction<Mode>) => Promise<T>): Promise<T> {
  async function begin(): Promise<Transaction<Mode>> {
    const db = await connect();
    if (putAway) await putAway;
    return db.transaction(stores, mode, { durability });
  }
  // Safari drops the connection of an app that has been in the background.
  const tx = await begin().catch(() => (disconnect(), begin()));
  underWay.add(tx);
  try {
    return (await Promise.all([work(tx), tx.done]))[0];
  } catch (error) {
    abort(tx);
    disconnect();
    throw error;
  } finally {
    underWay.delete(tx);
  }
}

export const read = <T>(work: (tx: Transaction<"readonly">) => Promise<T>): Promise<T> => transact("readonly", "default", work);

const channel = new BroadcastChannel("patrolsync");
let listener: (() => Promise<void>) | undefined;

/** Calls back after each write, whether by this tab, another, or the service worker. */
export function onWrite(callback: () => Promise<void>): void {
  listener = callback;
  channel.onmessage = () => void callback();
}

/**
 * Runs one transaction over every store. Tabs take turns at these, which is
 * all the locking that the app has: Web Locks are absent on plain http.
 */
export async function write<T>(work: (tx: Transaction) => Promise<T>, durability: IDBTransactionDurability = "strict"): Promise<T> {
  const result = await transact("readwrite", durability, work);
  channel.postMessage(null);
  await listener?.();
  return result;
}
