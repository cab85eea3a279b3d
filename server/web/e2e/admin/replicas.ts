// Two replicas of the real server on one Postgres, with a leader's phone on the first and the hall's board on the second.
import { execFile } from "node:child_process";
import { randomBytes, randomUUID } from "node:crypto";
import { tmpdir } from "node:os";
import { promisify } from "node:util";
import type { Locator, Page } from "@playwright/test";
import type { Session } from "../../src/admin/data/types.ts";
import { expect, ids, type Leader } from "../demo.ts";
import { Phone, test as base } from "./phone.ts";
import { Server } from "./serve.ts";

interface Hall {
  phone: Phone;
  /** The phone's own session. */
  leader: Leader;
  board: Page;
  /** A patrol's total on the board. */
  shown: (patrol: string) => Locator;
}

async function openHall(page: Page, board: Page, [first, second]: string[]): Promise<Hall> {
  const phone = new Phone(page);
  await board.goto(`${String(second)}/board`);
  await page.goto(`${String(first)}/admin/login`);
  await page.getByRole("link", { name: "Test Leader" }).click();
  await phone.choose("Scouts");
  const api = `${String(first)}/api/admin`;
  const { csrfToken } = (await (await page.request.get(`${api}/session`)).json()) as Session;
  const leader: Leader = (method, path, data) =>
    page.request.fetch(api + path, { method, data, failOnStatusCode: true, headers: { "X-CSRF-Token": csrfToken, "X-Idempotency-Key": randomUUID() } });
  await leader("POST", "/scoreboards", { userCode: await board.getByText(/^[A-Z0-9]{4}-[A-Z0-9]{4}$/).textContent(), sectionId: ids.scouts, name: "Hall" });
  const shown = (patrol: string): Locator => board.getByRole("listitem").filter({ hasText: patrol }).locator(".total");
  for (const total of [shown("Eagles"), phone.total("Eagles")]) await expect(total).toHaveText("0");
  return { phone, leader, board, shown };
}

export const test = base.extend<{ hall: Hall; settings: Record<string, string> }>({
  settings: [{}, { option: true }],
  hall: async ({ page, browser, demo, settings }, use, info) => {
    const postgres = process.env.TEST_DATABASE_URL;
    if (!postgres) throw new Error("This needs a Postgres in TEST_DATABASE_URL. make test-web starts one.");
    const sql = (statement: string): Promise<unknown> => promisify(execFile)("psql", ["--no-psqlrc", "--command", statement, postgres]);
    const [schema, database] = [`web_${randomBytes(8).toString("hex")}`, new URL(postgres)];
    database.searchParams.set("search_path", schema);
    const shared = { DATABASE_URL: database.href, ENCRYPTION_KEY: randomBytes(32).toString("base64"), ...settings };
    const servers = ["first", "second"].map((name) => new Server(tmpdir(), demo.osmURL, { ...shared, INSTANCE_ID: name }));
    const board = await browser.newPage({ viewport: { width: 1920, height: 1080 } });
    await sql(`CREATE SCHEMA ${schema}`);
    try {
      for (const server of servers) await server.start();
      await use(await openHall(page, board, servers.map(({ url }) => url)));
    } finally {
      await board.close();
      await Promise.all(servers.map((server) => server.stop()));
      await sql(`DROP SCHEMA ${schema} CASCADE`);
      if (info.status !== info.expectedStatus) await info.attach("replicas", { body: servers.map(({ log }) => log).join("\n") });
    }
  },
});
