// What each release left in a phone's IndexedDB is in stored/, and must still
// reach OSM. With RELEASE set, this build's is saved there too.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Page } from "@playwright/test";
import { expect, test as fresh, type Demo } from "../demo.ts";
import { dump, restore, type Dump } from "./database.ts";
import { Phone, submitURL, test } from "./phone.ts";

const directory = join(import.meta.dirname, "stored");
const refusal = "The server of that day refused this.";

/** Opens a dump in a browser that has not run the app: first with no server, then signed in. */
async function opens(page: Page, demo: Demo, saved: Dump): Promise<void> {
  await page.addInitScript("if (self.ServiceWorkerRegistration) delete ServiceWorkerRegistration.prototype.sync");
  await page.goto(`${demo.url}/docs`);
  await restore(page, saved);
  const phone = new Phone(page);
  await page.route("**/api/**", (route) => route.abort());
  await page.goto(`${demo.url}/admin/`);
  for (const [patrol, total] of Object.entries({ Eagles: "5", Foxes: "5", Hawks: "0", Owls: "1" })) await expect(phone.total(patrol)).toHaveText(total);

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
  // With the clock stopped, the last tap stays undoable.
  await page.clock.setFixedTime(Date.now());
  await phone.tap("+1 Owls");
  await expect(phone.total("Owls")).toHaveText("1");
  const saved = await dump(page);
  await page.close();
  expect(saved.stores["working-scores"]?.values).toHaveLength(1);
  expect(saved.stores["client-outbox"]?.values).toHaveLength(2);

  await opens(await (await browser.newContext()).newPage(), demo, saved);
  if (process.env.RELEASE) {
    mkdirSync(directory, { recursive: true });
    writeFileSync(join(directory, `${process.env.RELEASE}.json`), JSON.stringify(saved, null, 2) + "\n");
  }
});

fresh("every release has left a dump", () => expect(readdirSync(directory)).toContain("v1.json"));

for (const name of readdirSync(directory)) {
  fresh(`opens ${name}`, ({ page, demo }) => opens(page, demo, JSON.parse(readFileSync(join(directory, name), "utf8")) as Dump));
}
