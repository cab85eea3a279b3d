import { keepShell } from "../common/shell.ts";
import { drain } from "./data/outbox.ts";

keepShell("/admin/");

// Background Sync, where the browser has it. A rejection asks for another go later.
self.addEventListener("sync", (event) => (event as ExtendableEvent).waitUntil(drain()));
