import { assume, lead } from "../common/clock.ts";
import type { Countdown } from "../common/countdown.ts";
import type { Grant } from "./api.ts";
import { isObject, isScores, type Scores } from "./scores.ts";
import { readCountdown } from "./timer.ts";

const key = "patrolsync-board";
const grantKey = "patrolsync-board-code";
const soundKey = "patrolsync-board-sound";
const version = 1;

/** Scores, and the Date.now() at which they were last known to be right. */
export interface Snapshot {
  scores: Scores;
  asOf: number;
}

export interface Kept {
  token: string;
  snapshot?: Snapshot;
  timer?: Countdown;
}

// With storage off or full, the board still works until the page is closed.

export function load(): Kept | undefined {
  try {
    const kept: unknown = JSON.parse(localStorage.getItem(key) ?? "null");
    // A token goes in a header and a subprotocol, which throw on other characters.
    if (!isObject(kept) || kept.version !== version || typeof kept.token !== "string" || !/^[\w.~+-]+$/.test(kept.token)) return undefined;
    const { scores, asOf } = isObject(kept.snapshot) ? kept.snapshot : ({} as Record<string, unknown>);
    return { token: kept.token, snapshot: isScores(scores) && typeof asOf === "number" ? { scores, asOf } : undefined, timer: restoreTimer(kept.timer) };
  } catch {
    return undefined;
  }
}

/** Also sets the server's clock from the device's, for as long as the server cannot be asked. */
function restoreTimer(stored: unknown): Countdown | undefined {
  if (!isObject(stored) || typeof stored.lead !== "number" || typeof stored.savedAt !== "number") return undefined;
  const timer = readCountdown(stored);
  // A television that starts with no network may have lost its clock, and then cannot tell how much time has passed.
  if (Date.now() < stored.savedAt) return { remainingMs: timer.remainingMs };
  assume(stored.lead);
  return timer;
}

export function save(kept: Kept): void {
  try {
    localStorage.setItem(key, JSON.stringify({ version, ...kept, timer: { ...kept.timer, lead: lead(), savedAt: Date.now() } }));
  } catch {
    // See above.
  }
}

/** Returns the code that this tab showed before a reload, which a leader may be typing just now. */
export function loadGrant(): Grant | undefined {
  try {
    const grant = JSON.parse(sessionStorage.getItem(grantKey) ?? "null") as Grant | null;
    return grant?.deviceCode && grant.interval > 0 ? grant : undefined;
  } catch {
    return undefined;
  }
}

export function saveGrant(grant: Grant | null): void {
  try {
    sessionStorage.setItem(grantKey, JSON.stringify(grant));
  } catch {
    // A reload then shows a new code.
  }
}

export function loadSound(): boolean {
  try {
    return localStorage.getItem(soundKey) === "true";
  } catch {
    return false;
  }
}

export function saveSound(on: boolean): void {
  try {
    localStorage.setItem(soundKey, String(on));
  } catch {
    // A reload then switches it off.
  }
}

/** Leaves alone a token that another tab has got since. */
export function forget(token: string): void {
  if (load()?.token === token) localStorage.removeItem(key);
}
