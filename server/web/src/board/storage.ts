import { isObject, isScores, type Scores } from "./scores.ts";

const key = "patrolsync-board";
const version = 1;

/** Scores, and the Date.now() at which they were last known to be right. */
export interface Snapshot {
  scores: Scores;
  asOf: number;
}

export interface Kept {
  token: string;
  snapshot?: Snapshot;
}

// With storage off or full, the board still works until the page is closed.

export function load(): Kept | undefined {
  try {
    const kept: unknown = JSON.parse(localStorage.getItem(key) ?? "null");
    // A token goes in a header and a subprotocol, which throw on other characters.
    if (!isObject(kept) || kept.version !== version || typeof kept.token !== "string" || !/^[\w.~+-]+$/.test(kept.token)) return undefined;
    const { scores, asOf } = isObject(kept.snapshot) ? kept.snapshot : ({} as Record<string, unknown>);
    return { token: kept.token, snapshot: isScores(scores) && typeof asOf === "number" ? { scores, asOf } : undefined };
  } catch {
    return undefined;
  }
}

export function save(kept: Kept): void {
  try {
    localStorage.setItem(key, JSON.stringify({ version, ...kept }));
  } catch {
    // See above.
  }
}

/** Leaves alone a token that another tab has got since. */
export function forget(token: string): void {
  if (load()?.token === token) localStorage.removeItem(key);
}
