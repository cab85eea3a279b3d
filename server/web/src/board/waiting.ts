export const sleep = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

/** Delays that double up to 30 s, with jitter so that boards do not all return at once. */
export class Backoff {
  private failures = 0;

  next(): number {
    return Math.min(30_000, 1000 * 2 ** this.failures++) * (0.5 + Math.random() / 2);
  }

  reset(): void {
    this.failures = 0;
  }
}

/** A sleep that can be cut short. A ring while nobody sleeps cuts short the next one. */
export class Alarm {
  private rung = false;
  private wake?: () => void;

  readonly ring = (): void => {
    this.rung = true;
    this.wake?.();
  };

  async sleep(ms: number): Promise<void> {
    if (!this.rung) {
      let timer: ReturnType<typeof setTimeout> | undefined;
      await new Promise<void>((resolve) => {
        this.wake = resolve;
        timer = setTimeout(resolve, ms);
      });
      clearTimeout(timer);
    }
    this.rung = false;
  }
}
