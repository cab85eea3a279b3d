// The questions that only a leader can answer.
import { expect, ids } from "../demo.ts";
import { gate, history, makeConflict, submit, submitURL, test, writes } from "./phone.ts";

test("Check works from anywhere, and the leader whose answer loses is told", async ({ phone, otherPhone, page, context, demo }) => {
  await phone.choose("Game teams");
  await makeConflict(demo, await demo.leader());
  await phone.press(phone.status);
  await expect(page.getByRole("dialog")).toContainText(/To check: 1Eagles\s\+5: was it counted\?/);
  await phone.tap("Close");
  await context.setOffline(true);
  await phone.open("Check 1");
  await expect(page.getByRole("heading", { name: "Scouts" })).toBeVisible();
  await expect(page.locator(".figures dd")).toHaveText(["0", "5", "40"]);
  await phone.tap("Already counted");
  await expect(page.locator(".card .problem")).toHaveText("There is no connection to the server.");
  await context.setOffline(false);
  await expect(page.locator(".card .problem")).toContainText("The connection is back");

  const [released, release] = gate();
  await page.route("**/resolve", (route) => released.then(() => route.continue()));
  await phone.tap("Already counted");
  await expect(phone.button("Already counted")).toHaveAttribute("aria-busy", "true");
  await expect(phone.button("Add +5 again")).toBeDisabled();
  await otherPhone.open("Check 1");
  await otherPhone.tap("Add +5 again");
  await otherPhone.open("Back to awarding");
  await otherPhone.endsAt(demo, { Eagles: 45 });
  release();
  await expect(page.getByRole("alert")).toContainText(/Eagles \+5: your answer was not used.*Other Leader/);
});

test("“Already counted” after a later award draws no fall", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await makeConflict(demo, leader);
  await submit(leader, ids.scouts, [ids.eagles, 7]);
  await phone.open("History");
  await phone.tap("Already counted");
  await expect(page.getByRole("img", { name: /ending at Eagles 47/ })).toBeVisible();
  const line = page.locator(".chart .trace").first();
  await expect(line).toHaveAttribute("d", /V.*V/);
  const heights = [...String(await line.getAttribute("d")).matchAll(/[ V]([\d.]+)/g)].map(([, y]) => Number(y));
  expect(heights).toEqual([...heights].sort((a, b) => b - a));
});

test("when OSM goes back, a leader is asked, and the points are put back", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await demo.break("late-write");
  await submit(leader, ids.scouts, [ids.eagles, 5]);
  await expect.poll(() => demo.totals(), { intervals: [250] }).toEqual({ Eagles: 5 });
  await submit(leader, ids.scouts, [ids.eagles, 7]);
  await phone.endsAt(demo, { Eagles: 12 });
  await demo.mend("late-write");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  await phone.open("Check 1");
  await expect(page.getByText("OSM went back from 12 to 5. Put 7 back?")).toBeVisible();
  await expect(phone.button("Leave it")).toBeVisible();
  expect(await demo.totals()).toEqual({ Eagles: 5 });
  await phone.tap("Put 7 back");
  await phone.open("Back to awarding");
  await phone.endsAt(demo, { Eagles: 12 });
});

test("failed awards are tried again all at once, or discarded", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, ["998", 1], ["999", 5]);
  await expect(phone.status).toContainText("2 awards to checkThe points are not in OSM.");
  await phone.open("Check 2");
  await phone.tap("Try all again");
  await expect(page.getByText("Trying 2 awards again.")).toBeVisible();
  const retried = { status: "failed", resolvedBy: "Test Leader" };
  await expect.poll(() => history(leader)).toMatchObject([retried, retried]);
  await phone.press(page.locator(".card", { hasText: /Patrol 999\s\+5: not in OSM/ }).getByRole("button", { name: "Discard" }));
  await expect.poll(() => history(leader)).toMatchObject([{ status: "discarded" }, retried]);
  await expect(phone.button("Try all again")).toBeHidden();
});

test("undos that may take points off twice cannot be tried all at once", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.eagles, 20], [ids.foxes, 30]);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 20, Foxes: 30 });
  const awards = await history(leader);
  for (const patrol of [ids.eagles, ids.foxes]) await demo.setTotal(patrol, 0);
  for (const { id } of awards) await leader("POST", `/awards/${id}/undo`);
  await phone.open("Check 2");
  await expect(page.getByText("may have taken the award off already")).toHaveCount(2);
  await expect(phone.button("Try all again")).toBeHidden();
});

test("a refusal names its section, stays until dismissed, and stops nothing else", async ({ phone, page, demo }) => {
  await page.route(submitURL, writes((route) => route.fulfill({ status: 403, json: { error: "forbidden", message: "OSM does not let this leader change it." } })));
  await phone.award("+5 Foxes");
  await expect(page.getByRole("alert")).toContainText(/Refused: Foxes\s\+5Scouts, .*does not let you change it/);
  await page.unrouteAll();
  await page.reload();
  await phone.award("+1 Eagles");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 1 });
  await phone.tap("Try again");
  await phone.endsAt(demo, { Eagles: 1, Foxes: 5 });
});
