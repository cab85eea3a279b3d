// The end of term, changes made in OSM, periods of the history, and blanking a note.
import type { Locator, Page } from "@playwright/test";
import type { Standings } from "../../src/admin/data/types.ts";
import { expect, ids, type Leader } from "../demo.ts";
import { dump } from "./database.ts";
import { inspect } from "./inspect.ts";
import { daysAgo, exported, history, loseReply, loseRequest, makeConflict, submit, submitURL, test, type Phone } from "./phone.ts";

const standingsURL = "**/sections/*/standings";
const day = 86_400;
const places = (page: Page, name: string): Locator => page.getByRole("region", { name }).getByRole("listitem");

async function saved(leader: Leader): Promise<Standings[]> {
  return ((await (await leader("GET", `/sections/${ids.scouts}/standings`)).json()) as { standings: Standings[] }).standings;
}

async function openEndOfTerm(phone: Phone): Promise<void> {
  await phone.open("History");
  await phone.open("Standings");
  await phone.tap("End the term…");
}

test("an edit in OSM is in History, the chart and the export, and each can be limited to a term or dates", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  for (const [points, days] of [[3, 40], [20, 10]] as const) {
    await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.eagles, points }] }, { "X-Award-Age": String(days * day) });
  }
  await demo.setTotal(ids.eagles, 100);
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  await phone.open("History");
  const rows = page.locator(".award");
  await expect(rows).toHaveText([/^\+77Eagles Changed in OSM.*23 → 100$/, /^\+20/, /^\+3/]);
  await expect(page.locator(".legend li").first()).toHaveText("Eagles100");
  expect(await exported(phone)).toContain("Changed in OSM");

  await page.getByLabel("Period").selectOption("Term 1");
  await expect(rows).toHaveText([/^\+77/, /^\+20/]);
  await page.getByLabel("Period").selectOption("Dates…");
  await page.getByLabel("From").fill(daysAgo(12));
  await page.getByLabel("To", { exact: true }).fill(daysAgo(13));
  await expect(page.getByRole("alert")).toHaveText("The last day is before the first.");
  await page.getByLabel("To", { exact: true }).fill(daysAgo(5));
  await expect(rows).toHaveText([/^\+20/]);
  // The chart ends at the total of that time, and not at today's.
  await expect(page.locator(".legend li").first()).toHaveText("Eagles23");
  expect((await exported(phone)).trim().split("\r\n")).toEqual([expect.stringContaining("Time,Patrol"), expect.stringContaining(",Eagles,20,"), expect.stringContaining(",Eagles,3,Brought forward")]);
});

test("the chart draws no total that never was, when an award finds that OSM has been reset", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const give = (points: number, age: number) => leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.eagles, points }] }, { "X-Award-Age": String(age) });
  await give(100, 600);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 100 });
  await demo.setTotal(ids.eagles, 0);
  await give(6, 60);
  await phone.open("History");
  await expect(page.locator(".award")).toHaveText([/Changed in OSM/, /0 → 6/, /0 → 100/]);
  await expect(page.locator(".axis g text")).toHaveText(["0", "50", "100"]);
});

test("a reset takes in the last tap, and happens once across a lost reply and a reload", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await demo.setTotal(ids.foxes, 2500);
  await page.route(submitURL, loseRequest);
  await phone.award("+5 Eagles");
  await openEndOfTerm(phone);
  await expect(page.getByLabel("Name")).toHaveValue("Term 1");
  await page.getByLabel("Name").fill("Autumn");
  await phone.press(page.getByLabel("Take every total to 0"));
  await page.getByLabel("Name").press("Enter");
  await phone.tap("Save and reset", "Yes, save and reset");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("Nothing was saved or reset. The standings would miss 1 award still on this phone.");
  await page.unrouteAll();
  await phone.until(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 2500 });
  await phone.until(() => phone.status.textContent()).toContain("All in OSM");

  await page.route(standingsURL, loseReply);
  await phone.tap("Save and reset", "Yes, save and reset");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("It may have worked");
  await expect.poll(() => demo.totals()).toEqual({});
  await submit(leader, ids.scouts, [ids.owls, 4]);
  await page.unrouteAll();
  await page.reload();
  await expect(page.getByRole("heading", { name: "Autumn may not be saved" })).toBeVisible();
  await phone.tap("Try again…", "Save and reset", "Yes, save and reset");
  await expect(page.getByText("Autumn is saved. The totals are reset.")).toBeVisible();
  await expect(phone.button("End the term…")).toBeVisible();
  await expect(places(page, "Autumn")).toHaveText(["1. Foxes2500", "2. Eagles5", "3. Hawks0", "3. Otters0", "3. Owls0", "3. Wolves0"]);
  expect(await saved(leader)).toHaveLength(1);
  expect(await demo.totals()).toEqual({ Owls: 4 });

  await phone.open("History");
  await expect(page.locator(".award", { hasText: "Reset" })).toHaveCount(2);
  await expect(page.locator(".award").getByRole("button")).toHaveText(["Undo"]);
});

test("trying a lost reset again, after another leader's, leaves the new term's points", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  await submit(other, ids.scouts, [ids.foxes, 30]);
  await page.route(standingsURL, loseRequest);
  await openEndOfTerm(phone);
  await phone.press(page.getByLabel("Take every total to 0"));
  await phone.tap("Save and reset", "Yes, save and reset");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("It may have worked");
  await page.unrouteAll();
  // The age of a first try is sent in whole seconds.
  await page.clock.fastForward(5000);
  await other("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn", reset: true });
  await submit(other, ids.scouts, [ids.owls, 4]);
  await expect.poll(() => demo.totals()).toEqual({ Owls: 4 });
  await phone.tap("Save and reset", "Yes, save and reset");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("Nothing was saved or reset");
  expect(await demo.totals()).toEqual({ Owls: 4 });
});

test("older pages of History stop offering Undo when another leader resets", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.owls, 1], [ids.owls, 2], [ids.owls, 3], [ids.owls, 4]);
  await page.route("**/awards?limit=100*", (route) => route.continue({ url: route.request().url().replace("limit=100", "limit=3") }));
  await phone.open("History");
  await phone.tap("Show older awards");
  await expect(phone.button(/^Undo/)).toHaveCount(4);
  await leader("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn", reset: true });
  await expect(page.locator(".award")).toHaveCount(5);
  await expect(phone.button(/^Undo/)).toHaveCount(0);
});

test("a reset is refused while a conflict is unanswered, and the form can then be changed", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await makeConflict(demo, leader);
  await openEndOfTerm(phone);
  await phone.press(page.getByLabel("Take every total to 0"));
  const refusal = page.waitForResponse((reply) => reply.status() === 409);
  await phone.tap("Save and reset", "Yes, save and reset");
  const { message } = (await (await refusal).json()) as { message: string };
  await expect(page.getByRole("dialog").getByRole("alert")).toHaveText(`Nothing was saved or reset. ${message}`);

  const conflict = (await history(leader))[0];
  await leader("POST", `/awards/${String(conflict?.id)}/resolve`, { action: "counted", writeId: conflict?.writeId });
  await phone.press(page.getByLabel("Take every total to 0"));
  await phone.tap("Save the standings");
  await expect(places(page, "Term 1").first()).toHaveText("1. Eagles40");
  expect(await saved(leader)).toMatchObject([{ reset: false }]);
  expect(await demo.totals()).toEqual({ Eagles: 40 });
});

test("a term that nobody ended is listed with its last totals", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.owls, 4]);
  await demo.nextTerm();
  await demo.setTotal(ids.owls, 0);
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  await phone.open("History");
  await expect(page.getByLabel("Period").locator("option")).toHaveText(["All time", "Term 2", "Term 1", "Dates…"]);
  await phone.open("Standings");
  await expect(page.getByRole("region", { name: "Term 1" })).toContainText(/Nobody ended this term.*1\. Owls4/);
});

test("a blanked note leaves every award of its form, on the server and the phones, and is not offered again", async ({ phone, otherPhone, page, demo }) => {
  const note = "Alex was rude";
  await phone.press(page.getByRole("button", { name: /^Eagles/ }));
  await page.getByLabel("Reason").fill(note);
  await phone.press(page.getByRole("checkbox", { name: "Owls" }));
  await phone.award("Award +10 to 2 patrols");
  await phone.endsAt(demo, { Eagles: 10, Owls: 10 });
  expect(JSON.stringify(await dump(page))).toContain(note);

  await otherPhone.open("History");
  await otherPhone.tap("Undo +10 Eagles");
  await expect(otherPhone.page.locator(".award").first()).toContainText(/Undo of.*In OSM/);
  // The signal goes as soon as the server has answered.
  await otherPhone.page.route("**/awards?*", (route) => route.abort());
  await otherPhone.press(otherPhone.button(note).first());
  await otherPhone.tap("Remove the reason");
  await expect(otherPhone.page.getByText("The reason is removed.")).toBeVisible();
  await expect(otherPhone.page.locator("body")).not.toContainText(note);
  expect(JSON.stringify([await dump(otherPhone.page), await history(await demo.leader())])).not.toContain(note);

  await phone.tap("Other amount or reason…");
  await expect.poll(async () => JSON.stringify(await dump(page))).not.toContain(note);
  await expect(page.getByRole("dialog")).not.toContainText(note);
});

test("a leader deletes saved standings, also after a lost reply, and the others and the totals stay", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.owls, 4]);
  for (const name of ["Autumn", "Trial"]) await leader("POST", `/sections/${ids.scouts}/standings`, { name });
  await page.setViewportSize({ width: 360, height: 640 });
  await phone.open("History");
  await phone.open("Standings");
  const trial = page.getByRole("region", { name: "Trial" });
  await phone.press(trial.getByRole("button", { name: "Delete" }));
  await inspect(page, "delete-standings");
  await page.route(`${standingsURL}/*`, loseReply, { times: 1 });
  await phone.tap("Yes, delete");
  await phone.until(() => trial.count(), 10_000).toBe(0);
  expect(await saved(leader)).toMatchObject([{ name: "Autumn" }]);
  await expect(places(page, "Autumn").first()).toHaveText("1. Owls4");
  expect(await demo.totals()).toEqual({ Owls: 4 });
});

test("an award that was on the phone during a reset is put to a leader, and not added to the new term", async ({ phone, page, context, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  await submit(other, ids.scouts, [ids.owls, 4]);
  await page.setViewportSize({ width: 360, height: 640 });
  await context.setOffline(true);
  await phone.award("+5 Eagles");
  await other("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn", reset: true });
  await expect.poll(() => demo.totals()).toEqual({});
  await context.setOffline(false);
  await phone.until(() => phone.status.textContent()).toContain("1 award to check");
  await expect(phone.total("Eagles")).toHaveText("0");
  await phone.open("Check 1");
  await expect(page.getByRole("main")).toContainText(/Eagles.*not in OSM.*reset/);
  await inspect(page, "before-reset");
  expect(await demo.totals()).toEqual({});
  await phone.tap("Try again");
  await phone.open("Back to awarding");
  await phone.endsAt(demo, { Eagles: 5 });
});
