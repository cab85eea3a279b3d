/** The board's copy of the server's countdown. Its times are those of performance.now(). */
export interface Timer {
  endsAt: number;
  pausedAt?: number;
}

/** How long 0:00 stays up. */
const linger = 60_000;

/** Returns the timer after an event from the socket. */
export function timerAfter(timer: Timer | undefined, event: Record<string, unknown>, now: number): Timer | undefined {
  switch (event.type) {
    case "timer-start":
      return typeof event.duration === "number" ? { endsAt: now + 1000 * event.duration } : timer;
    case "timer-pause":
      return timer && { pausedAt: now, ...timer };
    case "timer-resume":
      return timer && { endsAt: timer.endsAt + now - (timer.pausedAt ?? now) };
    case "timer-reset":
      return undefined;
    default:
      return timer;
  }
}

/** Returns the whole seconds left, or undefined once there is nothing to show. */
export function secondsLeft(timer: Timer | undefined, now: number): number | undefined {
  const left = timer ? timer.endsAt - (timer.pausedAt ?? now) : -Infinity;
  return left > -linger ? Math.max(0, Math.ceil(left / 1000)) : undefined;
}
