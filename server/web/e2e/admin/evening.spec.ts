// Whatever happens in an evening, the fake OSM ends at exactly the sum.
import type { Route } from "@playwright/test";
import { expect, ids } from "../demo.ts";
import { gate, Phone, submitURL, test } from "./phone.ts";

for (const backgroundSync of [true, false]) {
  test.describe(backgroundSync ? "with Background Sync" : "without Background Sync", () => {
    test.use({ backgroundSync });
    test("award, go offline, award, reload, award, come back and touch nothing", async ({ phone, page, context, demo }) => {
      await phone.tap("+5 Eagles");
      await phone.endsAt(demo, { Eagles: 5 });
      await phone.installed();
      await context.setOffline(true);
      await phone.tap("+5 Eagles", "+1 Foxes");
      await page.reload();
      await phone.tap("+1 Eagles", "−1 Owls");
      await expect(phone.total("Eagles")).toHaveText("11");
      if (!backgroundSync) {
        await expect(phone.button("Undo")).toBeHidden();
        await expect(phone.status).toContainText(/awards waiting.*No connection. Next try/);
        expect(await demo.totals()).toEqual({ Eagles: 5 });
      }
      await context.setOffline(false);
      await phone.endsAt(demo, { Eagles: 11, Foxes: 1, Owls: -1 });
      if (!backgroundSync) expect([phone.sent[0]?.mode, phone.sent.at(-1)?.mode]).toEqual(["interactive", "background"]);
    });
  });
}

test("a lost reply counts once, on the screen and in OSM, also after a reload", async ({ phone, page, demo }) => {
  await page.route(submitURL, async (route) => {
    if (route.request().method() !== "POST") return route.continue();
    await route.fetch();
    await route.abort();
  });
  await phone.tap("+5 Eagles");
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
  await context.route(submitURL, async (route) => {
    if (route.request().method() !== "POST") return route.continue();
    const response = await route.fetch();
    await released;
    await route.fulfill({ response }).catch(() => undefined);
  });
  await phone.tap("+5 Eagles");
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
  await second.page.route(submitURL, (route) => (route.request().method() === "POST" ? route.abort() : route.continue()));
  await second.page.goto("/admin/");
  await second.tap("+5 Hawks");
  await second.page.close();
  await phone.endsAt(demo, { Hawks: 5 });
});

test("an ended session is a banner, and signing in sends what waited", async ({ phone, page, context, demo }) => {
  await context.clearCookies();
  await phone.tap("+5 Eagles");
  await expect(phone.status).toContainText("Your session has ended");
  await page.reload();
  await phone.tap("+1 Eagles");
  await page.getByRole("link", { name: "Sign in" }).click();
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
  await phone.tap("+5 Eagles");
  await expect(phone.status).toContainText(/1 award waiting.*Wi-Fi wants a login/);
  // The event saves sitting out the backoff.
  await expect.poll(() => page.evaluate(() => dispatchEvent(new Event("online"))).then(() => phone.sent.length), { intervals: [200] }).toBeGreaterThanOrEqual(tries);
  await phone.endsAt(demo, { Eagles: 5 });
  expect(new Set(phone.sent.map(({ key }) => key)).size).toBe(1);
});

test("an award is never sent as another leader", async ({ phone, page, context, demo }) => {
  // The cookie changes where the app cannot see it, and it learns that only from its submission.
  const [refused, refuse] = gate();
  await page.route("**/api/admin/session", (route) => refused.then(() => route.continue()));
  page.on("response", (reply) => reply.status() === 403 && (refuse(), true));
  await context.request.get(`${demo.osmURL}/sign-in/${ids.otherLeader}`);
  await phone.tap("+5 Eagles");
  await expect(page.getByText("1 unsent award until Test Leader signs in")).toBeVisible();
  await phone.tap("+1 Foxes");
  await phone.endsAt(demo, { Foxes: 1 });
  await expect(phone.total("Eagles")).toHaveText("0");

  await demo.signIn(page);
  await phone.choose("Scouts");
  await phone.endsAt(demo, { Eagles: 5, Foxes: 1 });
  await phone.open("History");
  await expect(page.locator(".award")).toHaveText([/Eagles.*Test Leader/, /Foxes.*Other Leader/]);
});

test("a refusal stays with its reason until dismissed, and stops nothing else", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const team = (await (await leader("POST", "/adhoc/patrols", { name: "Pirates" })).json()) as { id: string };
  await phone.choose("Game teams");
  await page.route("**/sections/0/scores", async (route) => {
    if (route.request().method() === "POST") await leader("DELETE", `/adhoc/patrols/${team.id}`).catch(() => undefined);
    await route.continue();
  });
  await phone.tap("+5 Pirates");
  await expect(page.getByRole("alert")).toContainText(/Refused: Pirates\s\+5.*team/);
  await page.reload();
  await expect(page.getByRole("alert")).toBeVisible();
  await phone.choose("Scouts");
  await phone.tap("+1 Eagles");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 1 });
  await phone.tap("Dismiss");
  await phone.endsAt(demo, { Eagles: 1 });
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

test("signing out warns of unsent awards, and keeps them", async ({ phone, page, demo }) => {
  await page.route(submitURL, (route) => route.abort());
  await phone.tap("+5 Eagles");
  await phone.open("Settings");
  await phone.tap("Sign out");
  await expect(page.getByRole("alert")).toContainText("1 unsent award");
  await phone.tap("Yes, sign out");
  await expect(page.getByRole("link", { name: "Sign in with OSM" })).toBeVisible();
  await page.unrouteAll();
  await demo.signIn(page);
  await phone.choose("Scouts");
  await phone.endsAt(demo, { Eagles: 5 });
});
