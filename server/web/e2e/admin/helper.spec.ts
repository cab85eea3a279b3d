import type { Page } from "@playwright/test";
import config from "../../playwright.config.ts";
import type { Link, Pass } from "../../src/admin/data/types.ts";
import { expect, ids, type Leader } from "../demo.ts";
import { dump } from "./database.ts";
import { inspect } from "./inspect.ts";
import { history, loseReply, loseRequest, Phone, submitURL, test } from "./phone.ts";

// Browsers trust loopback addresses as they do https, so plain http, as at camp, needs another name for the server.
const launch = config.use?.launchOptions;
test.use({ launchOptions: { ...launch, args: [...(launch?.args ?? []), "--no-proxy-server", "--host-resolver-rules=MAP camp.test 127.0.0.1"] } });

const atCamp = (url: string): string => url.replace(/\/\/[^:]+/, "//camp.test");

async function newPhone(page: Page): Promise<Phone> {
  await page.clock.install();
  return new Phone(page);
}

async function makePass(leader: Leader, name: string): Promise<Pass> {
  return (await (await leader("POST", `/sections/${ids.scouts}/passes`, { name, hours: 3 })).json()) as Pass;
}

test("a leader makes a pass, and the helper joins, awards within its limit and undoes", async ({ phone, page, browser, request, demo }) => {
  await phone.open("Settings");
  await phone.tap("Make a pass");
  await page.getByLabel("Name").fill("Sam");
  await page.getByLabel("Most points in one award").fill("12");
  await phone.tap("Make the pass");
  await expect(page.getByRole("img", { name: "QR code" })).toBeVisible();
  const url = String(await page.locator(".address").textContent());
  await phone.tap("Done");

  // The leader looks at the address first, which spends nothing.
  await page.goto(url);
  await expect(page.getByText(/Joining signs .* out/)).toBeVisible();
  expect(page.url()).not.toContain("pass=");
  await phone.tap("Not now");
  await phone.open("Settings");
  await expect(page.getByRole("group", { name: "Sam" })).toContainText("Not used yet");

  const context = await browser.newContext();
  const helper = await newPhone(await context.newPage());
  const refused: string[] = [];
  helper.page.on("response", (reply) => reply.status() === 403 && refused.push(reply.url()));
  await helper.page.goto(url);
  // Another client makes the request, so that the reply's cookie is lost with it.
  await helper.page.route("**/redeem", (route) => request.fetch(route.request(), { failOnStatusCode: true }).then(() => route.abort()));
  await helper.tap("Join on this phone");
  await expect(helper.page.getByRole("alert")).toBeVisible();
  await helper.page.unrouteAll();
  await helper.page.reload();
  await helper.tap("Join on this phone");
  await expect(helper.total("Eagles")).toBeVisible();
  await expect(helper.page.getByRole("navigation").getByRole("link")).toHaveText(["Points", "History", "Settings"]);
  await expect(helper.page.getByLabel("Section").locator("option")).toHaveText(["Scouts"]);
  await expect(page.getByRole("group", { name: "Sam" })).toContainText("In use");

  await helper.installed();
  await context.setOffline(true);
  await helper.page.reload();
  await expect(helper.total("Eagles")).toBeVisible();
  await helper.pause();
  for (const name of ["+5 Eagles", "+5 Eagles", "+5 Eagles", "+1 Foxes"]) {
    await helper.tap(name);
    await helper.page.clock.runFor(200);
  }
  await expect(helper.total("Foxes")).toHaveText("1");
  await helper.page.clock.resume();
  await context.setOffline(false);
  await helper.until(() => demo.totals()).toEqual({ Eagles: 15, Foxes: 1 });
  expect((await history(await demo.leader())).map(({ userName, points }) => `${userName} ${points}`).sort()).toEqual(["Sam 1", "Sam 5", "Sam 5", "Sam 5"]);

  await helper.open("History");
  await expect(helper.status).toContainText("All sent");
  await helper.tap("Undo +15 Eagles");
  await helper.until(() => demo.totals()).toEqual({ Foxes: 1 });
  await expect(helper.page.locator(".award")).toHaveText([/Foxes.*Undo$/, /Eagles.*Undone$/]);
  expect(refused).toEqual([]);
  await context.close();
});

test("after a join whose reply was lost, the phone takes no tap until it knows whose it is", async ({ phone, page, demo }) => {
  const { url } = await makePass(await demo.leader(), "Sam");
  await page.route("**/api/admin/**", (route) => route.abort());
  await page.route("**/redeem", loseReply);
  await page.goto(String(url));
  await phone.tap("Join on this phone");
  await expect(page.getByRole("alert")).toBeVisible();
  await phone.tap("Not now");
  await expect(phone.status).toContainText("Are you Test Leader?");
  await expect(phone.button("+5 Eagles")).toBeDisabled();
  await expect(phone.button("Other amount or reason…")).toBeDisabled();

  await page.unrouteAll();
  await phone.until(() => page.locator(".who").textContent()).toBe("Sam");
  await phone.award("+5 Eagles");
  await phone.until(() => demo.totals()).toEqual({ Eagles: 5 });
  expect(await history(await demo.leader())).toMatchObject([{ userName: "Sam" }]);
});

test("a leader who tried to join with no signal can say who they are", async ({ phone, page, demo }) => {
  await page.route("**/api/admin/**", (route) => route.abort());
  await page.goto("/admin/#pass=unsent");
  await phone.tap("Join on this phone");
  await expect(page.getByRole("alert")).toBeVisible();
  await phone.tap("Not now", "Yes");
  await phone.award("+5 Eagles");
  await page.unrouteAll();
  await phone.endsAt(demo, { Eagles: 5 });
});

test("a pass whose reply was lost is made once, and can be copied, shared and ended", async ({ phone, page, context }) => {
  await context.grantPermissions(["clipboard-read", "clipboard-write"]);
  await page.setViewportSize({ width: 360, height: 740 });
  await page.evaluate(() => Object.assign(navigator, { share: ({ text }: ShareData) => navigator.clipboard.writeText(`Shared: ${String(text)}`) }));
  const clipboard = (): Promise<string> => page.evaluate(() => navigator.clipboard.readText());
  await phone.open("Settings");
  await phone.tap("Make a pass");
  await page.getByLabel("Name").fill("Sam");
  await page.route("**/passes", loseReply, { times: 1 });
  await phone.tap("Make the pass");
  await expect(page.getByRole("alert")).toBeVisible();
  await phone.tap("Make the pass", "Copy");
  await expect(phone.button("Copied")).toBeVisible();
  const url = String(await page.locator(".address").textContent());
  expect(await clipboard()).toBe(url);
  await inspect(page, "pass-made");
  await phone.tap("Share");
  await expect.poll(clipboard).toBe(`Shared: Your pass to award points in Scouts: ${url}`);
  await phone.tap("Done");
  const listed = page.getByRole("group", { name: "Sam" });
  await expect(listed).toHaveText([/Not used yet/]);
  await phone.tap("End the pass", "Yes, end the pass");
  await expect(listed).toHaveCount(0);
});

test("an iPhone's browser hands a pass to the home-screen app, which pastes it and then knows it as its own", async ({ page, demo }) => {
  const { url = "" } = await makePass(await demo.leader(), "Sam");
  const phone = await newPhone(page);
  await page.setViewportSize({ width: 360, height: 740 });
  await page.addInitScript(() => Object.assign(navigator, { standalone: false }));
  await page.goto(atCamp(url));
  await page.getByText("Want it on your Home Screen?").click();
  await phone.tap("Copy");
  await expect(phone.button("Copied")).toBeVisible();
  await inspect(page, "join-iphone");

  // Another origin has other storage, as a home-screen app does.
  await page.goto("/admin/");
  await expect(phone.button("Paste a pass")).toBeVisible();
  await inspect(page, "welcome-paste");
  await phone.tap("Paste a pass");
  const box = page.getByLabel("address");
  await box.fill(url.slice(0, -1));
  await phone.tap("Join on this phone");
  await expect(page.getByRole("alert")).toContainText("not a whole pass");
  await inspect(page, "paste");
  await box.fill("Here it is: ");
  await box.press("ControlOrMeta+V");
  await phone.tap("Join on this phone");
  await expect(phone.total("Eagles")).toBeVisible();

  await page.goto(url);
  await expect(page.getByText("You have joined with this pass already.")).toBeVisible();
  await expect(phone.total("Eagles")).toBeVisible();
});

test("a helper's phone learns what a leader has undone or reset, and remembers with no signal that its pass has ended", async ({ page, context, demo }) => {
  const leader = await demo.leader();
  const pass = await makePass(leader, "Sam");
  const phone = await newPhone(page);
  await page.setViewportSize({ width: 360, height: 740 });
  await page.goto(String(pass.url));
  await phone.tap("Join on this phone");
  await phone.installed();
  await phone.award("+5 Eagles", "+5 Foxes");
  await phone.until(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 5 });
  await leader("POST", `/awards/${String((await history(leader)).find(({ patrolId }) => patrolId === ids.eagles)?.id)}/undo`);
  await phone.open("History");
  const lines = page.locator(".award");
  await expect(lines).toHaveText([/Foxes.*Undo$/, /Eagles.*Undone$/]);
  await expect.poll(() => demo.totals()).toEqual({ Foxes: 5 });
  await leader("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn", reset: true });
  await expect(lines).toHaveText([/Foxes.*can no longer be undone$/, /Eagles.*Undone$/]);

  await phone.open("Points");
  // If the clock jumped before this tap was sent, its age would put it before the reset.
  await phone.tap("+5 Hawks");
  await expect.poll(() => demo.totals()).toEqual({ Hawks: 5 });
  await expect(phone.status).toContainText("All sent");
  await context.setOffline(true);
  await phone.open("History");
  await phone.tap("Undo +5 Hawks");
  await phone.open("Points");
  await phone.award("+1 Owls");
  await leader("DELETE", `/passes/${pass.id}`);
  await context.setOffline(false);
  await phone.until(() => phone.status.textContent()).toContain("Your pass has ended");

  await context.setOffline(true);
  await page.reload();
  await expect(phone.status).toContainText("Your pass has ended");
  await expect(phone.button("+5 Eagles")).toBeHidden();
  await expect(page.getByRole("main")).toContainText(/Undo of Hawks\s\+5.*Owls\s\+1/);
  await inspect(page, "pass-ended");
  await phone.open("History");
  await expect(lines).toHaveText([/^\+1Owls.*when the pass ended$/, /^\+5Hawks.*undo may not have arrived before the pass ended\. Tell a leader$/, /Foxes/, /Eagles.*Undone$/]);
  await inspect(page, "pass-ended-history");
});

/** Joins as a helper, awards with each reason, and opens History. */
async function giveReasons(page: Page, leader: Leader, ...reasons: string[]): Promise<{ phone: Phone; pass: Pass }> {
  const pass = await makePass(leader, "Sam");
  const phone = await newPhone(page);
  await page.goto(String(pass.url));
  await phone.tap("Join on this phone");
  for (const [i, reason] of reasons.entries()) {
    await phone.press(phone.button(/^Eagles/));
    await page.getByLabel("Reason (optional)").fill(reason);
    await phone.award("Award +10 to Eagles");
    await phone.until(() => history(leader)).toHaveLength(i + 1);
  }
  await phone.open("History");
  await expect(page.locator(".award")).toHaveText(reasons.map((reason) => new RegExp(`${reason}.*Sent`)).reverse());
  return { phone, pass };
}

test("a reason that a leader removes leaves the helper's phone once that is online", async ({ page, context, demo }) => {
  const leader = await demo.leader();
  const { phone } = await giveReasons(page, leader, "Kind to Alex", "Knots");
  await context.setOffline(true);
  await leader("DELETE", `/awards/${String((await history(leader)).find(({ note }) => note.includes("Alex"))?.id)}/note`);
  await context.setOffline(false);
  await phone.until(async () => JSON.stringify(await dump(page))).not.toContain("Alex");
  await expect(page.locator(".award")).toHaveText([/^\+10Eagles Knots/, /^\+10Eagles \d/]);
  await phone.open("Points");
  await phone.press(phone.button(/^Eagles/));
  await expect(page.getByRole("group", { name: "Recently given" }).getByRole("button")).toHaveText(["Knots"]);
});

test("a helper's phone forgets its reasons when the pass ends, since it would not hear of their removal", async ({ page, demo }) => {
  const leader = await demo.leader();
  const { phone, pass } = await giveReasons(page, leader, "Kind to Alex");
  await leader("DELETE", `/passes/${pass.id}`);
  await phone.until(() => phone.status.textContent()).toContain("Your pass has ended");
  await expect(page.locator(".award")).toHaveText([/^\+10Eagles \d/]);
  expect(JSON.stringify(await dump(page))).not.toContain("Alex");
});

test("a helper's phone forgets a reason once its award is too old to hear of", async ({ page, context, demo }) => {
  const { phone } = await giveReasons(page, await demo.leader(), "Kind to Alex");
  await phone.open("Points");
  await context.setOffline(true);
  await phone.tap("+1 Owls");
  await phone.button("+1 Owls").evaluate((button: HTMLElement) => {
    for (let i = 1; i < 100; i++) button.click();
  });
  await expect(phone.total("Owls")).toHaveText("100");
  await context.setOffline(false);
  await phone.until(async () => [await phone.status.textContent(), await demo.totals()]).toEqual([expect.stringContaining("All sent"), { Eagles: 10, Owls: 100 }]);
  expect(JSON.stringify(await dump(page))).not.toContain("Alex");
});

test("what is unsent when a pass ends is shown, and is never sent as the next helper's", async ({ page, demo }) => {
  const leader = await demo.leader();
  const [sam, kit] = [await makePass(leader, "Sam"), await makePass(leader, "Kit")];
  const phone = await newPhone(page);
  await page.goto(atCamp(String(sam.url)));
  expect(await page.evaluate(() => isSecureContext)).toBe(false);
  await phone.tap("Join on this phone");
  await page.route(submitURL, loseRequest);
  await phone.attempt("+5 Eagles");
  await leader("DELETE", `/passes/${sam.id}`);
  await page.unrouteAll();

  const stranded = /1 unsent award from Sam, whose pass has ended.*Eagles\s\+5/;
  await phone.until(() => page.getByRole("main").textContent()).toMatch(stranded);
  await expect(phone.button("+5 Eagles")).toBeHidden();
  await page.reload();
  await expect(page.getByRole("main")).toContainText(stranded);

  await page.goto(atCamp(String(sam.url)));
  await phone.tap("Join on this phone");
  await expect(page.getByRole("alert")).toContainText("This pass has ended");
  await page.goto(atCamp(String(kit.url)));
  await expect(page.getByRole("alert")).toBeHidden();
  await phone.tap("Join on this phone");
  await phone.award("+1 Foxes");
  await phone.until(() => demo.totals()).toEqual({ Foxes: 1 });
  await expect(page.getByRole("main")).toContainText(stranded);
  expect(await history(leader)).toMatchObject([{ userName: "Kit", points: 1 }]);
});

test("a leader takes over another's link, which keeps its address", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  const { url } = (await (await other("POST", `/sections/${ids.scouts}/links`, { name: "Parents" })).json()) as Link;
  await page.setViewportSize({ width: 360, height: 640 });
  await phone.open("Settings");
  const listed = page.getByRole("group", { name: "Parents" });
  await expect(listed).toContainText("It depends on Other Leader's OSM login");
  await phone.tap("Take it over");
  await inspect(page, "take-over");
  await phone.tap("Yes, take it over");
  await expect(listed).toContainText("It depends on Test Leader's OSM login");
  await expect(phone.button("Take it over")).toBeHidden();
  await page.goto(String(url));
  await expect(page.getByRole("heading", { name: "Scouts" })).toBeVisible();
});
