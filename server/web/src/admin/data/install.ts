// The service worker, its updates, and lasting storage. Browsers offer none of it on plain http, and the rest works without it.

type Registration = ServiceWorkerRegistration & { sync?: { register(tag: string): Promise<void> } };

let registration: Registration | undefined;
let updated = false;

const ignore = (): void => undefined;

export const opensOffline = "serviceWorker" in navigator;

/** Whether a service worker served this page, and so can serve it again with no signal. */
export const controlledAtLoad = opensOffline && Boolean(navigator.serviceWorker.controller);

export function install(): void {
  if (!opensOffline) return;
  let controlled = controlledAtLoad;
  navigator.serviceWorker.addEventListener("controllerchange", () => {
    updated = controlled;
    controlled = true;
  });
  // It looks for a new version each time that the app is shown, since an installed app can go for weeks without loading its page.
  const check = async (): Promise<void> => {
    if (document.hidden) return;
    registration = (await navigator.serviceWorker.getRegistration()) ?? (await navigator.serviceWorker.register("/admin/sw.js"));
    await registration.update();
  };
  const checkQuietly = (): void => void check().catch(ignore);
  checkQuietly();
  document.addEventListener("visibilitychange", checkQuietly);
  addEventListener("online", checkQuietly);
}

/** Changes to a new version, but never under the leader's thumb or over a half-filled form. */
export function reloadIfUpdated(): void {
  if (updated && document.hidden && !document.querySelector("dialog[open]")) location.reload();
}

export function sendInBackground(): void {
  registration?.sync?.register("outbox").catch(ignore);
}

let askedToPersist = false;

/** Asks the browser not to evict the queue when space runs low. */
export function keepStorage(): void {
  if (askedToPersist || !("storage" in navigator)) return;
  askedToPersist = true;
  navigator.storage.persist().catch(ignore);
}
