// Tells a form that closes because of what the user did from one that is taken away under them.

let underWay = 0;

export const userIsActing = (): boolean => underWay > 0;

/** Notes something that the user has asked for, until the screen shows its result. With no promise, that result is immediate. */
export function acting(work: Promise<unknown> = Promise.resolve()): void {
  underWay++;
  // A render is a microtask, so it comes before any timer.
  void work.finally(() => setTimeout(() => underWay--));
}
