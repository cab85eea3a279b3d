// The server's clock, as well as this page can tell it. A television's own clock is often wrong, and a message may be
// held up on its way, so neither can be taken at its word. All times are milliseconds since 1970.

let slept = 0;
let hiddenAt: { date: number; local: number } | undefined;

/** Unlike Date.now(), this does not jump when the device's clock is set while the page is shown. */
export const localNow = (): number => performance.timeOrigin + performance.now() + slept;

// performance.now() may stand still while a phone is locked, so the time that it lost is taken from Date.now().
document.addEventListener("visibilitychange", () => {
  if (hiddenAt) slept += Math.max(0, Date.now() - hiddenAt.date - (localNow() - hiddenAt.local));
  hiddenAt = document.hidden ? { date: Date.now(), local: localNow() } : undefined;
});

const closeEnough = 1000;

// The server's clock is ahead of localNow() by at least `least` and at most `most`.
let least = -Infinity;
let most = Infinity;
/** What an earlier visit found, which stands until the bounds rule it out. */
let guess: number | undefined;

/**
 * Takes in the time from a message that has just arrived. The server read its clock before now, and after `askedAt` if
 * the message is an answer. Each message narrows the bounds, so one that was held up does no harm.
 */
export function observe(serverTime: number, askedAt = -Infinity): void {
  const [low, high] = [serverTime - localNow(), serverTime - askedAt];
  // Bounds that no longer fit are from before a sleep of this device, or a change of the server's clock.
  const fits = low <= most && high >= least;
  [least, most] = fits ? [Math.max(least, low), Math.min(most, high)] : [low, high];
}

export function serverNow(): number {
  if (most - least < closeEnough) return localNow() + (least + most) / 2;
  // With no guess, the device's own clock is believed only if it lies between two bounds.
  const believed = guess ?? (most < Infinity || least === -Infinity ? 0 : least);
  return localNow() + Math.min(Math.max(believed, least), most);
}

export const isUnsure = (): boolean => most - least >= closeEnough;

/** How far the server's clock is ahead of the device's. Store it, and give it to `assume` after a reload. */
export const lead = (): number => serverNow() - Date.now();

export function assume(lead: number): void {
  guess = Date.now() + lead - localNow();
}
