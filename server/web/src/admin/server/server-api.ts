// What the page of whoever looks after the server asks of it.
import { command } from "../data/actions.ts";
import { requestFile, type Call } from "../data/api.ts";
import type { components } from "../data/openapi.d.ts";
import { rereadBoards } from "../data/state.ts";
import { renewSession } from "../data/store/account.ts";
import { download } from "../ui/download.ts";

type Schemas = components["schemas"];
export type Server = Schemas["Server"];
export type Leader = Schemas["ServerLeader"];
export type Group = Schemas["ServerGroup"];
export type Checks = Schemas["Checks"];
export type Finding = Schemas["Finding"];

export const serverPath = "/api/admin/server";

const downloadTimeoutMs = 600_000;

/** Makes a change, and reads the page and the session again, since one whose reply was lost may have been made too. */
export async function change(method: Call<unknown>["method"], path: string, body?: unknown): Promise<void> {
  try {
    await command(`${serverPath}/${path}`, { method, body });
  } finally {
    await renewSession().catch(() => undefined);
    rereadBoards();
  }
}

export async function downloadBackup(): Promise<string> {
  const { csrfToken } = await renewSession();
  const file = await requestFile(`${serverPath}/backup`, "application/vnd.sqlite3", { method: "POST", headers: { "X-CSRF-Token": csrfToken }, timeoutMs: downloadTimeoutMs });
  download(file);
  // If this is lost, the reminder only comes early.
  await change("POST", "backup/saved").catch(() => undefined);
  return `Downloaded ${file.name}`;
}
