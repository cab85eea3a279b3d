/** A timer as the server states it. With neither field there is none. */
export interface Countdown {
  /** When it reaches or reached 0:00, on the server's clock. */
  endsAtMs?: number;
  /** What is left while it is paused. */
  remainingMs?: number;
}

/** How long 0:00 stays up. The server and the Pi's board use the same time. */
const lingerMs = 60_000;

/** Returns the whole seconds left at a time of the server's clock, or undefined once there is nothing to show. */
export function secondsLeft({ endsAtMs = -Infinity, remainingMs }: Countdown, now: number): number | undefined {
  const left = remainingMs ?? endsAtMs - now;
  return left > -lingerMs ? Math.max(0, Math.ceil(left / 1000)) : undefined;
}

/** Writes 90 seconds as 1:30, and 90 minutes as 1:30:00. */
export function digits(seconds: number): string {
  const two = (n: number): string => String(n % 60).padStart(2, "0");
  const minutes = Math.floor(seconds / 60);
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes)}`}:${two(seconds)}`;
}
