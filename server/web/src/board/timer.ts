import { observe, serverNow } from "../common/clock.ts";
import type { Countdown } from "../common/countdown.ts";

const number = (value: unknown): number | undefined => (typeof value === "number" ? value : undefined);

export const readCountdown = ({ endsAtMs, remainingMs }: Record<string, unknown>): Countdown => ({ endsAtMs: number(endsAtMs), remainingMs: number(remainingMs) });

/** Returns the timer after one of the socket's timer frames. */
export function timerAfter(timer: Countdown, frame: Record<string, unknown>): Countdown {
  if (typeof frame.nowMs === "number") {
    observe(frame.nowMs);
    return readCountdown(frame);
  }
  // A server of the first release gives no times, so its commands count from when they arrive.
  const now = serverNow();
  switch (frame.type) {
    case "timer-start":
      return { endsAtMs: now + 1000 * Number(frame.duration) };
    case "timer-pause":
      return timer.endsAtMs === undefined ? timer : { remainingMs: timer.endsAtMs - now };
    case "timer-resume":
      return timer.remainingMs === undefined ? timer : { endsAtMs: now + timer.remainingMs };
    case "timer-reset":
      return {};
    default:
      return timer;
  }
}
