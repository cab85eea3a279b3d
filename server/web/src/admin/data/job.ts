/** Work that runs one at a time, on demand or on a timer, and backs off while it fails. */
export class Job {
  private running?: Promise<void>;
  private again = false;
  private timer?: ReturnType<typeof setTimeout>;
  private failures = 0;

  /** The work must not throw. */
  constructor(private readonly work: () => Promise<void>) {}

  /** Whether it is neither running nor due to. */
  get idle(): boolean {
    return !this.running && this.timer === undefined;
  }

  /** Runs the work now, or once more after the run that is under way, and waits for that. */
  run(): Promise<void> {
    this.again = true;
    return (this.running ??= Promise.resolve().then(async () => {
      while (this.again) {
        this.again = false;
        clearTimeout(this.timer);
        this.timer = undefined;
        await this.work();
      }
      this.running = undefined;
    }));
  }

  runIn(ms: number): void {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => void this.run(), ms);
  }

  succeeded(): void {
    this.failures = 0;
  }

  /** Sets the next run, later after each failure, and returns its time. */
  failed(atLeastMs = 0): number {
    const ms = Math.max(atLeastMs, Math.min(2000 * 2 ** this.failures++, 30_000) * (0.75 + Math.random() / 4));
    this.runIn(ms);
    return Date.now() + ms;
  }
}

/** Returns a wait that ends at once for `atOnce` calls in a row, and after those for one call in each `everyMs`. */
export function throttle(everyMs: number, atOnce: number): () => Promise<void> {
  let next = -Infinity;
  return async () => {
    next = Math.max(next, performance.now() - atOnce * everyMs) + everyMs;
    const ms = next - performance.now();
    if (ms > 0) await new Promise((resolve) => setTimeout(resolve, ms));
  };
}
