import { keepShell } from "../common/shell.ts";
import { drain } from "./data/store/outbox.ts";

declare const self: ServiceWorkerGlobalScope;

keepShell("/admin/");

// Background Sync, where the browser has it. A rejection asks the browser to try again later.
self.addEventListener("sync", (event) => (event as ExtendableEvent).waitUntil(drain()));
