import { observe } from "../common/clock.ts";
import type { Countdown } from "../common/countdown.ts";

const number = (value: unknown): number | undefined => (typeof value === "number" ? value : undefined);

export const readCountdown = ({ endsAtMs, remainingMs }: Record<string, unknown>): Countdown => ({ endsAtMs: number(endsAtMs), remainingMs: number(remainingMs) });

/** Returns the timer that one of the socket's timer frames states. A frame with no times takes the timer away. */
export function timerIn(frame: Record<string, unknown>): Countdown {
  if (typeof frame.nowMs === "number") observe(frame.nowMs);
  return readCountdown(frame);
}
