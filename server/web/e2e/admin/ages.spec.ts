// An award's time is when it was made, whatever the phone's clock says or does.
import type { Page } from "@playwright/test";
import { expect, ids, type Demo } from "../demo.ts";
import { history, loseRequest, submit, submitURL, test } from "./phone.ts";

const [hour, year] = [3600_000, 365 * 24 * 3600_000];

const shiftClock = async (page: Page, ms: number): Promise<void> => page.clock.setSystemTime((await page.evaluate(() => Date.now())) + ms);

/** Returns how long before it arrived the server takes each patrol's award to have been made, in whole hours. */
async function hoursOld(demo: Demo): Promise<Record<string, number>> {
  const awards = await history(await demo.leader());
  return Object.fromEntries(awards.map(({ patrolId, createdAt, madeAt }) => [patrolId, Math.round((Date.parse(createdAt) - Date.parse(madeAt)) / hour)]));
}

test("History and the chart go by when an award was made, and a resend says how old its first try is", async ({ phone, page, demo }) => {
  const firstTries: (string | undefined)[] = [];
  page.on("request", (request) => request.method() === "POST" && firstTries.push(request.headers()["x-first-attempt-age"]));
  await page.route(submitURL, loseRequest);
  await phone.award("+5 Eagles");
  await expect(phone.status).toContainText("No answer from the server");
  await submit(await demo.leader(ids.otherLeader), ids.scouts, [ids.eagles, 1]);
  await page.clock.fastForward(3 * hour);
  await page.unrouteAll();
  await phone.endsAt(demo, { Eagles: 6 });
  expect(firstTries[0]).toBeUndefined();
  expect(Math.round(Number(firstTries.pop()) / 3600)).toBe(3);

  await phone.open("History");
  await expect(page.locator(".award")).toHaveText([/^\+1/, /^\+5/]);
  // The line's steps are at 5 and then 6, on an axis that runs from 0 at y=128 to 6 at y=8.
  await expect(page.locator(".chart .trace").first()).toHaveAttribute("d", /^M[\d.]+ [\d.]+H[\d.]+V28H[\d.]+V8H/);
});

test("a clock that is changed before or after a tap, with the app closed in between, adds nothing to its age", async ({ phone, page, context, demo }) => {
  await phone.installed();
  await context.setOffline(true);
  for (const [name, shift] of [["+5 Eagles", -year], ["+5 Foxes", 3 * year], ["+5 Hawks", -year]] as const) {
    await phone.award(name);
    await shiftClock(page, shift);
    await page.reload();
  }
  await phone.award("+5 Owls");
  await context.setOffline(false);
  await phone.endsAt(demo, { Eagles: 5, Foxes: 5, Hawks: 5, Owls: 5 });
  expect(await hoursOld(demo)).toEqual({ [ids.eagles]: 0, [ids.foxes]: 0, [ids.hawks]: 0, [ids.owls]: 0 });
});

test("the hours that a phone sleeps count, though its clock is a year slow", async ({ phone, page, demo }) => {
  let serverAhead = 0;
  await page.route("**/api/**", async (route) => {
    const response = await route.fetch();
    await route.fulfill({ response, headers: { ...response.headers(), date: new Date(Date.now() + serverAhead).toUTCString() } });
  });
  await shiftClock(page, -year);
  await page.reload();
  await expect(phone.status).toContainText("All in OSM");
  await page.route(submitURL, loseRequest);
  await phone.award("+5 Eagles");
  await expect(phone.status).toContainText("No answer from the server");

  // In sleep the wall clocks move on, and the page's own timer does not.
  serverAhead = 40 * hour;
  await shiftClock(page, serverAhead);
  await page.unroute(submitURL);
  await phone.endsAt(demo, { Eagles: 5 });
  expect(await hoursOld(demo)).toEqual({ [ids.eagles]: 40 });
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
