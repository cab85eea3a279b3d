declare const self: ServiceWorkerGlobalScope;
// vite.config.ts defines these.
declare const SHELL_FILES: string[];
declare const SHELL_VERSION: string;

/**
 * Makes a service worker keep its app's built files, and answer from them
 * before the network, so that the app opens on a connection that hangs.
 * `page` is the path of the app's one page.
 */
export function keepShell(page: string): void {
  const prefix = `shell ${page} `;
  const name = prefix + SHELL_VERSION;
  const paths = [page, ...SHELL_FILES];

  async function install(): Promise<void> {
    const replies = await Promise.all(
      paths.map(async (path) => {
        const reply = await fetch(path, { cache: "no-cache", redirect: "error" });
        // A captive portal answers 200 too, and the server may have been upgraded since it sent this worker.
        if (!reply.ok || reply.headers.get("X-Shell-Version") !== SHELL_VERSION) throw new Error(`${path} is not of this build`);
        // An unread body would hold its connection, and the other requests would wait for ever.
        return [path, new Response(await reply.blob(), reply)] as const;
      }),
    );
    const cache = await caches.open(name);
    await Promise.all(replies.map(([path, reply]) => cache.put(path, reply)));
    await self.skipWaiting();
  }

  async function activate(): Promise<void> {
    const old = (await caches.keys()).filter((key) => key.startsWith(prefix) && key !== name);
    await Promise.all(old.map((key) => caches.delete(key)));
    await self.clients.claim();
  }

  self.addEventListener("install", (event) => event.waitUntil(install()));
  self.addEventListener("activate", (event) => event.waitUntil(activate()));
  self.addEventListener("fetch", (event) => {
    const url = new URL(event.request.url);
    if (event.request.method !== "GET" || url.origin !== self.location.origin || !paths.includes(url.pathname)) return;
    event.respondWith(caches.match(url.pathname, { cacheName: name, ignoreVary: true }).then((kept) => kept ?? fetch(event.request)));
  });
}
