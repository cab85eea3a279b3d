// The app acts only on totals that are final, and says only what it knows.
import type { Page } from "@playwright/test";
import type { Pass } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { addTeam, gate, history, loseReply, loseRequest, makeConflict, Phone, submit, submitURL, test, writes } from "./phone.ts";

/** Holds up submissions while `act` runs, as a weak signal does. */
async function slowly(page: Page, act: () => Promise<void>): Promise<void> {
  const [released, release] = gate();
  await page.route(submitURL, writes((route) => released.then(() => route.continue())));
  await act();
  await expect(page.locator("[aria-busy=true]")).toBeVisible();
  release();
}

test("a reveal waits for the phone's taps, and does not begin without them", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.foxes, 12], [ids.hawks, 14], [ids.eagles, 20], [ids.otters, 20], [ids.owls, 20], [ids.wolves, 20]);
  await leader("PATCH", `/sections/${ids.scouts}/display`, { hidden: true });
  let begunAt: Promise<number> | undefined;
  await page.route("**/display", writes(async (route) => {
    await (begunAt = history(leader).then(({ length }) => length));
    await route.continue();
  }));
  await page.route(submitURL, loseRequest);
  await phone.tap("+5 Foxes");
  await phone.open("Boards");
  await phone.tap("Reveal last place");
  await expect(page.getByRole("alert")).toContainText("The reveal would miss 1 award still on this phone");
  expect(begunAt).toBeUndefined();
  await slowly(page, () => phone.tap("Reveal last place"));
  await expect(phone.button("Reveal 5th place")).toBeVisible();
  expect(await begunAt).toBe(7);
});

test("a reveal asks first if an award needs an answer, or the phone holds another leader's", async ({ phone, page, demo }) => {
  await makeConflict(demo, await demo.leader());
  await page.route(submitURL, loseRequest);
  await phone.attempt("+5 Foxes");
  await demo.signIn(page, ids.otherLeader);
  await phone.choose("Scouts");
  await expect(phone.link("Check 1")).toBeVisible();
  await phone.open("History");
  await expect(page.getByText("was it counted?")).toBeVisible();
  await phone.open("Standings");
  await phone.tap("End the term…");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("This phone holds 1 unconfirmed award of someone else's");
  await phone.tap("Close");
  await phone.open("Boards");
  await phone.tap("Hide the scores", "Reveal last place");
  await expect(page.getByRole("alert")).toHaveText(/^The winner may be wrong\. There is 1 award to check\. This phone holds 1 unconfirmed award/);
  await phone.tap("Yes, reveal last place", "Reveal the winner");
  await expect(page.getByText("The winner stays up")).toBeVisible();
});

test("a reset of game teams and signing out wait for the phone's taps", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await addTeam(leader, "Pirates");
  await phone.choose("Game teams");
  await slowly(page, async () => {
    await phone.tap("+5 Pirates");
    await phone.open("Settings");
    await phone.tap("Reset scores", "Yes, reset scores");
  });
  await expect(page.getByText("Every team is back at 0.")).toBeVisible();
  expect((await history(leader, 0)).map(({ points }) => points)).toEqual([-5, 5]);

  await phone.choose("Scouts");
  await phone.open("Points");
  await slowly(page, async () => {
    await phone.tap("+5 Eagles", "+1 Foxes");
    await phone.open("Settings");
    await phone.tap("Sign out", "Yes, sign out");
  });
  await expect(phone.link("Sign in with OSM")).toBeVisible();
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 1 });
});

test("an undo asks before it takes a total that was zeroed in OSM below zero, whether or not the phone knows of that", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const updates = [{ patrolId: ids.eagles, points: 15 }, { patrolId: ids.eagles, points: 5 }, { patrolId: ids.foxes, points: 30 }];
  await leader("POST", `/sections/${ids.scouts}/scores`, { updates }, { "X-Burst": "one" });
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 20, Foxes: 30 });
  await expect(phone.total("Foxes")).toHaveText("30");
  for (const patrol of [ids.eagles, ids.foxes]) await demo.setTotal(patrol, 0);
  await phone.open("History");
  await phone.tap("Undo +20 Eagles");
  await expect(page.locator(".card.warn")).toContainText(/Eagles\s−20: not in OSM.*may have taken the award off already/);
  await phone.tap("Discard");
  await expect(phone.button("Undo +20 Eagles")).toBeVisible();

  await phone.tap("Undo +30 Foxes");
  await expect(page.getByRole("alert")).toHaveText("The total is now 0, so this would take it to −30.");
  await phone.tap("Cancel", "Undo +30 Foxes");
  expect(await demo.totals()).toEqual({});
  await phone.tap("Yes, undo it");
  await expect.poll(() => demo.totals()).toEqual({ Foxes: -30 });
});

test("Try again agrees to a negative total only on the card that asks about one", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.eagles, 20]);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 20 });
  await demo.setTotal(ids.eagles, 0);
  await leader("POST", `/awards/${String((await history(leader))[0]?.id)}/undo`);
  // The phone is behind: it has this undo's failure before, which another leader has since tried again.
  const question = "may have taken the award off already";
  let behind = true;
  page.on("request", (request) => (behind &&= !request.url().endsWith("/resolve")));
  await page.route("**/awards?status=*", async (route) => {
    const body = await (await route.fetch()).text();
    await route.fulfill({ contentType: "application/json", body: behind ? body.replace("below_zero", "refused").replace(question, "") : body });
  });
  await page.reload();
  await phone.open("Check 1");
  await phone.tap("Try again");
  await expect(page.getByRole("alert")).toContainText("your answer was not used. The award has changed since you saw it.");
  expect(await demo.totals()).toEqual({});

  await expect(page.getByRole("main")).toContainText(question);
  await page.unrouteAll({ behavior: "wait" });
  await phone.tap("Try again");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: -20 });
});

test("after a change of leader, each award left behind says whose it is and whether OSM may have it", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseReply);
  await phone.attempt("+5 Eagles");
  await phone.award("+1 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await demo.signIn(page, ids.otherLeader);
  const card = page.locator(".card", { hasText: "1 unsent award and 1 unconfirmed award until Test Leader signs in" });
  await expect(card.locator("small")).toHaveText([/^Test Leader, .*Eagles\s\+5\. It may be in OSM already/, /^Test Leader, .*Foxes\s\+1$/]);
});

test("a leader whom OSM refuses is told so, and not that there are no awards", async ({ otherPhone: phone, demo }) => {
  await submit(await demo.leader(), ids.scouts, [ids.foxes, 7]);
  await demo.break("refuse");
  await phone.press(phone.status);
  await phone.tap("Read OSM again now", "Close");
  await phone.open("History");
  await expect(phone.status).toContainText("No permission for this section");
  await expect(phone.link("Sign in")).toBeVisible();
  await expect(phone.page.getByRole("main")).toContainText("Could not get the history");
  await expect(phone.page.getByText("No awards yet")).toBeHidden();
});

test("a helper is told which leader must sign in again", async ({ page, demo }) => {
  const { url = "" } = (await (await (await demo.leader())("POST", `/sections/${ids.scouts}/passes`, { name: "Sam", hours: 1 })).json()) as Pass;
  await page.clock.install();
  const helper = new Phone(page);
  await demo.break("revoke");
  await page.goto(url);
  await helper.tap("Join on this phone");
  await helper.until(() => helper.status.textContent()).toContain("Test Leader must sign in again");
  await expect(page.getByRole("main")).toContainText("OSM has ended the login of Test Leader, who made your pass. Ask them to sign in again.");
  await demo.leader();
  await helper.until(() => helper.status.textContent()).toContain("All sent");
});

test("a server that is down is not blamed on the phone's connection", async ({ phone, page, context }) => {
  await page.route("**/api/**", (route) => route.abort("connectionrefused"));
  await page.evaluate(() => dispatchEvent(new Event("online")));
  await expect(phone.status).toContainText("Cannot reach the server");
  await phone.tap("+5 Eagles");
  await expect(phone.status).toContainText(/1 award waiting.*No answer from the server/);
  await context.setOffline(true);
  await phone.until(() => phone.status.textContent()).toContain("No connection");
});
