import { keepShell } from "../common/shell.ts";
import { doubt } from "./data/account.ts";
import { drain } from "./data/outbox.ts";

declare const self: ServiceWorkerGlobalScope;

keepShell("/admin/");

// This only watches a sign-in go by. The browser makes the request itself, so its cookies are as they would be with no worker.
self.addEventListener("fetch", (event) => {
  const { pathname, searchParams } = new URL(event.request.url);
  if (pathname === "/admin/callback" && searchParams.has("code")) event.waitUntil(doubt(searchParams.get("state") ?? undefined));
});

// Background Sync, where the browser has it. A rejection asks the browser to try again later.
self.addEventListener("sync", (event) => (event as ExtendableEvent).waitUntil(drain()));
