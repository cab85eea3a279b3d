// Whatever happens in an evening, the fake OSM ends at exactly the sum.
import type { Route } from "@playwright/test";
import { expect } from "../demo.ts";
import { dump } from "./database.ts";
import { gate, loseReply, loseRequest, Phone, submitURL, test, writes } from "./phone.ts";

for (const backgroundSync of [true, false]) {
  test.describe(backgroundSync ? "with Background Sync" : "without Background Sync", () => {
    test.use({ backgroundSync });
    test("award, go offline, award, reload, award, come back and touch nothing", async ({ phone, page, context, demo }) => {
      await phone.tap("+5 Eagles");
      await phone.endsAt(demo, { Eagles: 5 });
      await phone.installed();
      await context.setOffline(true);
      // Offline mode can let a request through during a reload.
      await page.route(submitURL, loseRequest);
      await phone.tap("+5 Eagles", "+1 Foxes");
      await expect(phone.total("Foxes")).toHaveText("1");
      await page.reload();
      await phone.award("+1 Eagles", "−1 Owls");
      await expect(phone.total("Eagles")).toHaveText("11");
      if (!backgroundSync) {
        await expect(phone.status).toContainText(/awards waiting.*No connection. Next try/);
        expect(await demo.totals()).toEqual({ Eagles: 5 });
        // A tap goes in the background only once a send has failed since it was made.
        await phone.until(async () => (await dump(page)).stores["client-outbox"]?.values).not.toContainEqual(expect.objectContaining({ queued: false }));
      }
      await page.unrouteAll();
      await context.setOffline(false);
      await phone.endsAt(demo, { Eagles: 11, Foxes: 1, Owls: -1 });
      if (!backgroundSync) expect([phone.sent[0]?.mode, phone.sent.at(-1)?.mode]).toEqual(["interactive", "background"]);
    });
  });
}

test("a lost reply counts once, on the screen and in OSM, also after a reload", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseReply);
  await phone.award("+5 Eagles");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await page.reload();
  // Each read of the totals begins once the one before has been dealt with.
  for (let reads = 0; reads < 2; reads++) {
    const read = page.waitForResponse((reply) => reply.url().endsWith("9001/scores") && reply.request().method() === "GET");
    await page.evaluate(() => dispatchEvent(new Event("online")));
    await read;
  }
  await expect(phone.status).toContainText("1 award waiting");
  expect(await phone.total("Eagles").textContent()).toBe("5");
  await page.unrouteAll({ behavior: "wait" });
  await page.evaluate(() => dispatchEvent(new Event("online")));
  await phone.endsAt(demo, { Eagles: 5 });
  expect(new Set(phone.sent.map(({ key }) => key)).size).toBe(1);
});

test("a tap, a reload and a second tab while the first award is in flight", async ({ phone, page, context, demo }) => {
  const [released, release] = gate();
  await context.route(
    submitURL,
    writes(async (route) => {
      const response = await route.fetch();
      await released;
      await route.fulfill({ response }).catch(() => undefined);
    }),
  );
  await phone.award("+5 Eagles");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await phone.tap("+1 Eagles");
  await expect(phone.total("Eagles")).toHaveText("6");
  await page.reload();
  const second = new Phone(await context.newPage());
  await second.page.goto("/admin/");
  await second.tap("+5 Foxes");
  await phone.tap("+5 Foxes");
  await expect(second.total("Foxes")).toHaveText("10");
  await expect(second.total("Eagles")).toHaveText("6");
  release();
  await phone.endsAt(demo, { Eagles: 6, Foxes: 10 });
  await second.endsAt(demo, { Eagles: 6, Foxes: 10 });
});

test("a tab sends the taps of one that closed", async ({ phone, context, demo }) => {
  const second = new Phone(await context.newPage());
  await second.page.route(submitURL, loseRequest);
  await second.page.goto("/admin/");
  await second.tap("+5 Hawks");
  await expect(second.total("Hawks")).toHaveText("5");
  await second.page.close();
  await phone.endsAt(demo, { Hawks: 5 });
});

test("an ended session is a banner, and signing in sends what waited", async ({ phone, page, context, demo }) => {
  await context.clearCookies();
  await phone.award("+5 Eagles");
  await expect(phone.status).toContainText("Your session has ended");
  await page.reload();
  await phone.tap("+1 Eagles");
  await phone.open("Sign in");
  await page.getByRole("link", { name: "Test Leader" }).click();
  await phone.endsAt(demo, { Eagles: 6 });
});

test("replies that are not the server's own success keep the award", async ({ phone, page, demo }) => {
  const json = { error: "passing", message: "Later." };
  const replies: Parameters<Route["fulfill"]>[0][] = [
    { contentType: "text/html", body: "<h1>Welcome to the hall's Wi-Fi</h1>" },
    { json: { success: true } },
    { status: 403, contentType: "text/html", body: "Log in first" },
    { status: 302, headers: { Location: "/docs" } },
    { status: 408, json },
    { status: 429, json, headers: { "Retry-After": "1" } },
    { status: 500, json },
    { status: 403, json: { ...json, error: "csrf_invalid" } },
  ];
  const tries = replies.length + 1;
  await page.route(submitURL, (route) => {
    const reply = route.request().method() === "POST" && replies.shift();
    return reply ? route.fulfill(reply) : route.continue();
  });
  await phone.award("+5 Eagles");
  await expect(phone.status).toContainText(/1 award waiting.*Wi-Fi wants a login/);
  await phone.until(() => phone.sent.length, 30_000).toBeGreaterThanOrEqual(tries);
  await phone.endsAt(demo, { Eagles: 5 });
  expect(new Set(phone.sent.map(({ key }) => key)).size).toBe(1);
});

test("it opens on its last section while the connection hangs", async ({ phone, page, context }) => {
  await phone.installed();
  await context.route("**/*", () => undefined);
  await page.reload({ waitUntil: "commit" });
  await phone.tap("+5 Eagles");
  await expect(phone.total("Eagles")).toHaveText("5", { timeout: 10_000 });
});

test("it works without what browsers keep for https", async ({ phone, page, context, demo }) => {
  await context.addInitScript("for (const name of ['serviceWorker', 'locks', 'storage']) delete Navigator.prototype[name]; delete Crypto.prototype.randomUUID");
  await page.reload();
  await phone.tap("+5 Eagles");
  await phone.endsAt(demo, { Eagles: 5 });
});
