// What each release left in a phone's IndexedDB is in stored/, and must still
// reach OSM. With RELEASE set, this build's is saved there too.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import type { Entry } from "../../src/admin/data/store/db.ts";
import { expect, ids, test as fresh, type Demo } from "../demo.ts";
import { dump, restore, type Dump } from "./database.ts";
import { history, Phone, submitURL, test } from "./phone.ts";

const directory = join(import.meta.dirname, "stored");
const refusal = "The server of that day refused this.";

const stored = (name: string): Dump => JSON.parse(readFileSync(join(directory, name), "utf8")) as Dump;

/** Opens a dump in a browser that has not run the app: first with no server, then signed in. */
async function opens(page: Page, demo: Demo, saved: Dump): Promise<void> {
  await page.addInitScript("if (self.ServiceWorkerRegistration) delete ServiceWorkerRegistration.prototype.sync");
  await page.goto(`${demo.url}/docs`);
  await restore(page, saved);
  const phone = new Phone(page);
  await page.route("**/api/**", (route) => route.abort());
  await page.goto(`${demo.url}/admin/`);
  for (const [patrol, total] of Object.entries({ Eagles: "5", Foxes: "5", Hawks: "0", Owls: "1" })) await expect(phone.total(patrol)).toHaveText(total);

  const upgraded = await dump(page);
  expect(upgraded.version).toBe(2);
  expect(upgraded.stores["client-outbox"]?.values).toEqual(expect.arrayContaining([expect.objectContaining({ refusal, refusalStatus: expect.any(Number) })]));

  await page.unrouteAll();
  await demo.signIn(page);
  await expect.poll(() => demo.totals()).toMatchObject({ Foxes: 5, Owls: 1 });
  await expect(page.getByText(refusal)).toBeVisible();
  // The queued entry keeps its key, since the server may already have it.
  expect(JSON.stringify(saved.stores["client-outbox"])).toContain(`"key":"${phone.sent[0]?.key}"`);
  expect(await demo.totals()).not.toHaveProperty("Hawks");
}

test("this build opens what it stores", async ({ phone, page, context, browser, demo }) => {
  await phone.tap("+5 Eagles");
  await phone.endsAt(demo, { Eagles: 5 });
  await page.route(submitURL, (route) =>
    route.request().method() === "POST" ? route.fulfill({ status: 400, json: { error: "invalid_request", message: refusal } }) : route.continue(),
  );
  await phone.award("+1 Hawks");
  await expect(page.getByText(refusal)).toBeVisible();
  await context.setOffline(true);
  await page.unrouteAll();
  await phone.award("+5 Foxes");
  await phone.tap("+1 Owls");
  await expect(phone.total("Owls")).toHaveText("1");
  const saved = await dump(page);
  await page.close();
  expect(saved.stores["client-outbox"]?.values).toHaveLength(3);

  await opens(await (await browser.newContext()).newPage(), demo, saved);
  if (process.env.RELEASE) {
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `${process.env.RELEASE}.json`), JSON.stringify(saved, null, 2) + "\n");
  }
});

fresh("every release has left a dump", () => expect(readdirSync(directory)).toContain("v1.json"));

for (const name of readdirSync(directory)) {
  fresh(`opens ${name}`, ({ page, demo }) => opens(page, demo, stored(name)));
}

fresh("an undo queued in version 1 is sent after the award that it takes back", async ({ page, demo }) => {
  const saved = stored("v1.json");
  const outbox = saved.stores["client-outbox"]?.values as Entry[];
  const submission = outbox[1];
  outbox.push({ ...submission, seq: 4, key: "undo", changes: [], tries: 0, undo: { submission, index: 0, award: submission?.changes[0] } } as Entry);
  await page.goto(`${demo.url}/docs`);
  await restore(page, saved);
  await demo.signIn(page);
  const leader = await demo.leader();
  await expect.poll(() => history(leader)).toContainEqual(expect.objectContaining({ patrolId: ids.foxes, points: 5, undoneBy: expect.any(String) }));
});

fresh("an inspection that version 1 kept is still in its form", async ({ page, demo }) => {
  const saved = stored("v2.json");
  Object.assign(saved.stores.account?.values[0] ?? {}, { draft: { sectionId: ids.scouts, at: Date.now(), amounts: { [ids.owls]: { text: "7", takeAway: false } } } });
  await page.goto(`${demo.url}/docs`);
  await restore(page, saved);
  await demo.signIn(page);
  for (const name of ["Other amount or reason…", "Inspection: points for each patrol…"]) await page.getByRole("button", { name }).click();
  await expect(page.getByRole("textbox", { name: "Owls" })).toHaveValue("7");
});

fresh("the service worker leaves the upgrade to a page, so that an open page can still store taps", async ({ page, context, demo }) => {
  await page.goto(`${demo.url}/docs`);
  await restore(page, stored("v2.json"));
  const started = context.waitForEvent("serviceworker");
  await page.goto(`${demo.url}/admin/manifest.webmanifest`);
  await page.evaluate(() => navigator.serviceWorker.register("/admin/sw.js").then(() => undefined));
  const outcome = await (await started).evaluate(
    () => new Promise((resolve) => dispatchEvent(Object.assign(new Event("sync"), { waitUntil: (work: Promise<void>) => work.then(resolve, (error: unknown) => resolve(String(error))) }))),
  );
  expect(outcome).toContain("AbortError");
  expect(await dump(page)).toEqual(stored("v2.json"));
});
