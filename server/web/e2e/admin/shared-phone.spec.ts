// Two leaders use one phone, and each tap is recorded as its own leader's.
import type { Page } from "@playwright/test";
import { expect, ids, type Demo } from "../demo.ts";
import { inspectLarge } from "./legible.ts";
import { gate, history, loseReply, loseRequest, submitURL, test, writes } from "./phone.ts";

const api = "**/api/admin/**";

const whoAwarded = async (demo: Demo): Promise<string[]> => (await history(await demo.leader())).map(({ userName, patrolId }) => `${userName} ${patrolId}`).sort();

/** Holds every call to the API until the function that it returns is called. */
async function stall(page: Page): Promise<() => void> {
  const [released, release] = gate();
  await page.route(api, (route) => released.then(() => route.fallback()));
  return release;
}

for (const serviceWorkers of ["allow", "block"] as const) {
  test.describe(serviceWorkers === "allow" ? "with a service worker" : "with no service worker", () => {
    test.use({ serviceWorkers });
    test.beforeEach(async ({ phone, context }) => {
      if (serviceWorkers === "allow") await phone.installed();
      await context.clearCookies();
      await phone.award("+1 Hawks");
      await expect(phone.status).toContainText("Your session has ended");
    });

    test("the page knows who has just signed in, with no answer from the API", async ({ phone, page, demo }) => {
      const release = await stall(page);
      await demo.signIn(page, ids.otherLeader);
      await expect(page.locator(".who")).toHaveText("Other Leader");
      await phone.tap("+5 Eagles");
      await expect(phone.total("Eagles")).toHaveText("5");
      release();
      await phone.endsAt(demo, { Eagles: 5 });

      await demo.signIn(page);
      await phone.endsAt(demo, { Eagles: 5, Hawks: 1 });
      expect(await whoAwarded(demo)).toEqual([`Other Leader ${ids.eagles}`, `Test Leader ${ids.hawks}`]);
    });
  });
}

test("a sign-in outside this tab counts from the next tap", async ({ phone, page, context, demo }) => {
  const release = await stall(page);
  await context.request.get(`${demo.osmURL}/sign-in/${ids.otherLeader}`);
  await phone.tap("+5 Eagles");
  await expect(page.locator(".who")).toHaveText("Other Leader");
  release();
  await phone.endsAt(demo, { Eagles: 5 });
  expect(await whoAwarded(demo)).toEqual([`Other Leader ${ids.eagles}`]);
});

test("an award is never sent under another leader's cookie", async ({ phone, page, context, demo }) => {
  // The cookie changes where the app cannot see it, and it learns that only from its submission.
  const [refused, refuse] = gate();
  await page.route("**/api/admin/session", (route) => refused.then(() => route.continue()));
  page.on("response", (reply) => reply.status() === 403 && (refuse(), true));
  await context.request.get(`${demo.osmURL}/sign-in/${ids.otherLeader}`);
  await context.clearCookies({ name: "patrolsync_signed_in" });
  await phone.award("+5 Eagles");
  await expect(page.getByText("1 unsent award until Test Leader signs in")).toBeVisible();
  expect(await whoAwarded(demo)).toEqual([]);
});

test("what a leader left behind is named, covers no patrol, and can be hidden or discarded", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseRequest);
  await phone.attempt("+5 Eagles");
  await demo.signIn(page, ids.otherLeader);
  const card = page.locator(".card", { hasText: "1 unconfirmed award until Test Leader signs in" });
  await expect(card).toContainText(/Eagles\s\+5/);
  await expect(phone.button("+5 Wolves")).toBeInViewport({ ratio: 1 });
  await phone.tap("Hide this (it stays in Settings)");
  await expect(card).toBeHidden();
  await phone.open("Settings");
  await phone.tap("Discard them", "Yes, discard them");
  await expect(card).toBeHidden();

  await page.unrouteAll();
  await demo.signIn(page);
  await phone.open("Points");
  await phone.endsAt(demo, {});
});

test("signing out warns of an unanswered award, which then counts once while the server fails", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseReply);
  await phone.award("+5 Eagles");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await phone.open("Settings");
  await phone.tap("Sign out");
  await expect(page.getByRole("alert")).toContainText("1 unconfirmed award");
  await phone.tap("Yes, sign out");
  await expect(phone.link("Sign in with OSM")).toBeVisible();

  await page.route(submitURL, writes((route) => route.fulfill({ status: 500, json: { error: "internal_error", message: "The server had a fault." } })));
  await demo.signIn(page);
  await phone.choose("Scouts");
  await expect(phone.status).toContainText("The server had a fault");
  await expect(phone.total("Eagles")).toHaveText("5");
  await page.unrouteAll();
  await phone.endsAt(demo, { Eagles: 5 });
});

test("signing in with no signal, declining at OSM and going back all lead to awarding", async ({ phone, page, context, demo }) => {
  await context.clearCookies();
  await phone.award("+5 Eagles");
  await context.setOffline(true);
  await phone.open("Sign in");
  await expect(page.getByText("You cannot sign in yet. There is no connection")).toBeVisible();
  await context.setOffline(false);

  await phone.open("Sign in");
  await page.waitForURL("**/oauth/authorize*");
  await page.goto(`/admin/callback?error=access_denied&state=${String(new URL(page.url()).searchParams.get("state"))}`);
  await phone.open("Back to awarding");
  await expect(phone.total("Eagles")).toHaveText("5");

  const callback = page.waitForRequest("**/admin/callback?*");
  await phone.open("Sign in");
  await page.getByRole("link", { name: "Test Leader" }).click();
  await expect(page.locator(".who")).toHaveText("Test Leader");
  await page.goto((await callback).url());
  await expect(page.getByText("has been used already")).toBeVisible();
  await inspectLarge(page, "sign-in-failed");
  await phone.open("Back to awarding");
  await phone.endsAt(demo, { Eagles: 5 });
});
