import type { AwardPage } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { addTeam, history, loseReply, loseRequest, submit, submitURL, test, writes } from "./phone.ts";

const listURL = "**/awards?limit=100*";

test("Undo names the last action and takes back only that, and again the one before", async ({ phone, page, demo }) => {
  const place = await phone.button("Other amount or reason…").boundingBox();
  await phone.pause();
  for (const name of ["+5 Eagles", "+5 Foxes", "+5 Hawks", "+5 Otters", "−1 Owls"]) {
    await phone.tap(name);
    await expect(phone.button("Undo")).toHaveAccessibleDescription(name);
    await page.clock.runFor(1500);
  }
  expect(await phone.button("Other amount or reason…").boundingBox()).toEqual(place);
  await phone.tap("Undo");
  await expect(page.getByText(/^Undone: Owls\s−1$/)).toBeVisible();
  await page.clock.runFor(3000);
  await expect(phone.button("Undo")).toHaveAccessibleDescription("+5 Otters");
  await phone.tap("Undo", "+1 Wolves");
  await expect(phone.total("Wolves")).toHaveText("1");
  await expect(page.getByText(/Undone: Owls/)).toBeHidden();
  await page.clock.resume();
  await phone.endsAt(demo, { Eagles: 5, Foxes: 5, Hawks: 5, Wolves: 1 });
});

test("two leaders undo one award, and it is taken back once", async ({ phone, otherPhone, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.foxes, 8], [ids.foxes, 11]);
  for (const each of [phone, otherPhone]) await each.open("History");
  await expect(otherPhone.button("Undo +11 Foxes")).toBeVisible();
  await otherPhone.page.context().setOffline(true);
  await phone.tap("Undo +11 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Foxes: 8 });
  await otherPhone.tap("Undo +11 Foxes");
  await expect(otherPhone.status).toContainText("1 award waiting");
  await otherPhone.page.context().setOffline(false);
  await otherPhone.open("Points");
  await otherPhone.endsAt(demo, { Foxes: 8 });
  expect((await history(leader)).map(({ points }) => points)).toEqual([-11, 11, 8]);
});

test("undoing the older of two equal awards marks the older, offline and afterwards", async ({ phone, page, context, demo }) => {
  const leader = await demo.leader();
  for (let i = 0; i < 2; i++) await submit(leader, ids.scouts, [ids.eagles, 5]);
  await phone.installed();
  await phone.open("History");
  await expect(phone.button("Undo +5 Eagles")).toHaveCount(2);
  await context.setOffline(true);
  await phone.press(phone.button("Undo +5 Eagles").last());
  const lines = (where: string): RegExp[] => [new RegExp(`^−5.*Undo of \\+5.*${where}`), /5 → 10Undo$/, /0 → 5.*Undone$/];
  await expect(page.locator(".award")).toHaveText(lines("On this phone"));
  await page.reload();
  await expect(page.locator(".award")).toHaveText(lines("On this phone"));
  await context.setOffline(false);
  // A fast clock would make the undo older than its award.
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await expect(page.locator(".award")).toHaveText(lines("In OSM"));
});

test("an award can be undone on the phone, whether or not the server has it", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseReply);
  await phone.tap("+1 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Foxes: 1 });
  await phone.award("+5 Eagles");
  await page.route("**/api/**", (route) => route.abort());
  await phone.award("+5 Hawks", "+1 Owls");
  await phone.open("History");
  await phone.tap("Undo +1 Foxes", "Undo +5 Hawks");
  await phone.open("Points");
  await expect(page.locator(".total")).toHaveText(["5", "0", "0", "0", "1", "0"]);
  await expect(page.getByRole("listitem", { name: "Foxes" })).toContainText("Awards on phone");
  await page.unrouteAll();
  await phone.endsAt(demo, { Eagles: 5, Owls: 1 });
  expect((await history(await demo.leader())).map(({ patrolId }) => patrolId)).not.toContain(ids.hawks);
});

test("an award that was undone stays undone when its refused submission is tried again", async ({ phone, page, demo }) => {
  await page.route(submitURL, loseRequest);
  await phone.award("+1 Foxes");
  await expect(phone.status).toContainText("No answer from the server");
  await phone.open("History");
  await phone.tap("Undo +1 Foxes");
  await expect(phone.status).toContainText("2 awards waiting");
  await page.route(submitURL, writes((route) => route.fulfill({ status: 403, json: { error: "forbidden", message: "Not yours." } })));
  await phone.until(() => phone.button("Try again").count()).toBe(1);
  await page.unrouteAll();
  await phone.tap("Try again");
  await phone.open("Points");
  await phone.tap("+5 Eagles");
  await phone.endsAt(demo, { Eagles: 5 });
});

test("no Undo is offered on an award that the server cannot undo", async ({ phone, page, demo }) => {
  await submit(await demo.leader(), ids.scouts, [ids.eagles, 5], [ids.foxes, 1]);
  await page.route(listURL, async (route) => {
    const list = (await (await route.fetch()).json()) as AwardPage;
    await route.fulfill({ json: { ...list, awards: list.awards.map((award) => (award.points === 5 ? { ...award, undoable: undefined } : award)) } });
  });
  await phone.open("History");
  await expect(page.locator(".award")).toHaveCount(2);
  await expect(page.locator(".award button")).toHaveAccessibleName("Undo +1 Foxes");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});

test("a game team's award can be undone, but not a reset or what came before it", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const team = await addTeam(leader, "Pirates");
  await submit(leader, 0, [team, 1000], [team, 200]);
  await leader("POST", "/adhoc/patrols/reset");
  await submit(leader, 0, [team, 7]);
  await phone.choose("Game teams");
  await phone.open("History");
  await expect(page.locator(".award")).toHaveCount(4);
  await expect(page.locator(".award button")).toHaveAccessibleName("Undo +7 Pirates");
  await phone.tap("Undo +7 Pirates");
  await expect(page.locator(".award").first()).toContainText("Saved · 7 → 0");
});
