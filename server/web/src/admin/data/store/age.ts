// How long ago something happened, on a phone whose clock may be wrong or may be changed.
//
// The page's own timer cannot be set, but it ends with the page and may stop
// while the phone sleeps. The wall clock covers those gaps, and the Date header
// of the server's replies shows how far out it was before and after.

/** The server's last reply. */
export interface Contact {
  /** When it came, by the server's clock. */
  serverTime: number;
  /** How far the server's clock was ahead of the phone's. */
  skew: number;
}

/** A moment, by every clock that there was. */
export interface Stamp {
  /** By the phone's wall clock. */
  at: number;
  /** Which page load it was, and that page's `performance.now()`. */
  page?: number;
  uptime?: number;
  contact?: Contact;
}

/** Allows for the whole seconds of a Date header, and for a reply's time on the way. */
const slackMs = 5000;

const page = Math.random();
let lastReply: Stamp | undefined;

/** `stored` stands in until this page has had a reply of its own. */
export const stamp = (stored?: Contact): Stamp => ({ at: Date.now(), page, uptime: performance.now(), contact: lastReply?.contact ?? stored });

export function noteServerTime(dateHeader: string | null): void {
  const serverTime = Date.parse(dateHeader ?? "");
  if (!Number.isNaN(serverTime)) lastReply = { ...stamp(), contact: { serverTime, skew: serverTime - Date.now() } };
}

/** The time that has certainly passed. */
const atLeast = (then: Stamp): number => (then.page === page ? performance.now() - (then.uptime ?? 0) : 0);

/** Whether the phone has neither slept nor had its clock changed since then. */
const clocksAgree = (then: Stamp): boolean => then.page === page && Math.abs(Date.now() - then.at - atLeast(then)) < slackMs;

/** Whether `ageOf` has all that it can use. If not, any request to the server supplies it. */
export const knowsServerTime = (): boolean => lastReply !== undefined && clocksAgree(lastReply);

/** Returns the milliseconds since a moment. */
export function ageOf(then: Stamp): number {
  if (clocksAgree(then)) return atLeast(then);
  const skewNow = (lastReply ?? then).contact?.skew ?? 0;
  const { serverTime: earliest, skew: skewThen } = then.contact ?? { serverTime: -Infinity, skew: skewNow };
  const now = Date.now() + skewNow;
  const latest = now - atLeast(then);
  // The clock may have been changed after the moment or before it. Take the first reading that is possible.
  const possible = [then.at + skewThen, then.at + skewNow].find((time) => time > earliest - slackMs && time < latest + slackMs);
  return now - Math.min(possible ?? Math.max(then.at + skewThen, earliest), latest);
}
