import type { Countdown } from "../common/countdown.ts";
import type { Failure, Fetched, Result } from "./api.ts";
import type { Reasons } from "./scores.ts";
import type { Snapshot } from "./storage.ts";

/** What the page has to show. */
export interface View {
  pairing?: { code: string; uri: string };
  snapshot?: Snapshot;
  /** Set once the snapshot has come from the server, and not from before a reload. */
  fetched?: boolean;
  /** They can name a child, so they are never stored, and go as soon as the server cannot say that they still stand. */
  reasons?: Reasons;
  /** Why the snapshot is old, why there is none, or why pairing cannot go on. */
  trouble?: { title: string; advice?: string };
  timer?: Countdown;
}

export type Show = (view: View) => void;

/** With these, the last scores are no longer the ones to show. */
const noScores = new Map([
  ["not_in_term", "Between terms"],
  ["section_not_configured", "No section yet"],
  ["not_confirmed", "Waiting for a leader"],
  ["section_not_found", "Section not found"],
]);

export function explain({ code, message }: Failure): NonNullable<View["trouble"]> {
  if (!code) return { title: "Cannot reach the server", advice: "This screen may have no internet, or the server may be down. It will keep trying." };
  return { title: noScores.get(code) ?? (code === "blocked" ? "A leader must sign in again" : "Waiting for the server"), advice: message };
}

/** Returns the scores to show after a request for them, and what is wrong with them. */
export function afterFetch(reply: Result<Fetched>, shown: Snapshot | undefined): View {
  if (!reply.ok) return { snapshot: noScores.has(reply.code) ? undefined : shown, reasons: undefined, trouble: explain(reply) };
  const trouble = reply.stale ? { title: reply.notice.replace(/\.$/, "") || "Waiting for OSM" } : undefined;
  return { snapshot: { scores: reply.scores, asOf: Date.now() - reply.age }, fetched: true, reasons: reply.reasons, trouble };
}
