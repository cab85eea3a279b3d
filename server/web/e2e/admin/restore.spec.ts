// What leaders, helpers, parents and the hall see once the server has gone back to a backup.
import type { Browser, Page } from "@playwright/test";
import { expect, ids } from "../demo.ts";
import { dump } from "./database.ts";
import { inspect } from "./inspect.ts";
import { Phone } from "./phone.ts";
import { test } from "./serve.ts";

const viewport = { width: 360, height: 640 };
test.use({ viewport });

async function open(page: Page, url: string): Promise<Phone> {
  await page.addInitScript("if (self.ServiceWorkerRegistration) delete ServiceWorkerRegistration.prototype.sync");
  await page.clock.install();
  const phone = new Phone(page);
  await page.goto(url);
  return phone;
}

const another = async (browser: Browser, url: string): Promise<Phone> => open(await browser.newPage({ viewport, reducedMotion: "reduce" }), url);

async function signIn(page: Page, serverURL: string): Promise<Phone> {
  const phone = await open(page, `${serverURL}/admin/login`);
  await page.getByRole("link", { name: "Test Leader" }).click();
  await expect(phone.total("Eagles")).toBeVisible();
  return phone;
}

/** A restore ends the leader's session. */
async function signInAgain(leader: Phone): Promise<void> {
  await says(leader).toContain("Sign in");
  await leader.open("Sign in");
  await leader.page.getByRole("link", { name: "Test Leader" }).click();
  await expect(leader.total("Eagles")).toBeVisible();
}

/** Makes a pass or a link in Settings, and returns its address. */
async function make(leader: Phone, noun: "pass" | "link", name: string): Promise<string> {
  await leader.tap(`Make a ${noun}`);
  await leader.page.getByLabel("Name").fill(name);
  await leader.tap(`Make the ${noun}`);
  const url = String(await leader.page.locator(".address").textContent());
  await leader.tap("Done");
  return url;
}

const choose = (leader: Phone, name: string, button: string): Promise<void> =>
  leader.press(leader.page.getByRole("group", { name }).getByRole("button", { name: button, exact: true }));

const says = (phone: Phone): ReturnType<Phone["until"]> => phone.until(() => phone.page.locator("body").textContent(), 5000);

test("a helper loses no tap while their pass waits, though they joined after the backup", async ({ page, browser, server, demo }) => {
  const leader = await signIn(page, server.url);
  await leader.open("Settings");
  const url = await make(leader, "pass", "Sam");
  const restore = await server.backUp();
  const helper = await another(browser, url);
  await helper.tap("Join on this phone");
  await expect(helper.total("Eagles")).toBeVisible();
  await restore();

  await says(helper).toContain("Your pass is on hold");
  const turnedDown = helper.page.waitForResponse((reply) => reply.request().method() === "POST");
  await helper.award("+5 Eagles");
  await turnedDown;
  const queued = async (): Promise<unknown> => (await dump(helper.page)).stores["client-outbox"]?.values;
  await expect.poll(queued).toMatchObject([{ tries: 0, queued: true }]);
  await expect(helper.status).toContainText(/on hold.*1 award waiting/);
  await expect(helper.total("Eagles")).toHaveText("5");
  await inspect(helper.page, "pass-on-hold");
  await helper.press(helper.status);
  await expect(helper.page.getByRole("dialog")).toContainText(/a leader must confirm this pass.*They go when your pass works again/);
  await inspect(helper.page, "pass-on-hold-why");
  await helper.tap("Close");
  await helper.open("Settings");
  await helper.tap("Sign out", "Yes, sign out");
  await expect(helper.page.getByRole("alert").last()).toContainText("You may still be signed in");
  await expect(helper.page.locator("body")).not.toContainText("has ended");
  expect(await demo.totals()).toEqual({});

  await signInAgain(leader);
  await says(leader).toContain("Passes or links on hold");
  await inspect(page, "on-hold-status");
  await leader.open("Check 1");
  await expect(page.getByRole("group", { name: "Sam" })).not.toContainText("Not used yet");
  await choose(leader, "Sam", "Confirm the pass");
  await expect(page.getByRole("heading", { name: "Nothing to check" })).toBeVisible();
  await helper.until(() => demo.totals(), 5000).toEqual({ Eagles: 5 });
  await says(helper).toContain("All sent");
  await helper.page.context().close();
});

test("a link that was ended after the backup shows no scores, and one that is confirmed comes back by itself", async ({ page, browser, server, demo }) => {
  const leader = await signIn(page, server.url);
  await leader.open("Settings");
  const [ended, kept] = [await another(browser, await make(leader, "link", "Last year")), await another(browser, await make(leader, "link", "Parents"))];
  const pass = await make(leader, "pass", "Sam");
  await says(kept).toContain("Eagles");
  // The backup also has an award that OSM gets afterwards.
  await demo.break("down");
  await leader.open("Points");
  await leader.award("+5 Foxes");
  await expect(leader.total("Foxes").locator("..")).toContainText("on server");
  const restore = await server.backUp();
  await leader.open("Settings");
  await choose(leader, "Last year", "End the link");
  await leader.tap("Yes, end the link");
  await says(ended).toContain("This link has ended");
  await restore();
  await demo.mend("down");
  await demo.setTotal(ids.foxes, 5);

  await ended.page.reload();
  for (const parent of [ended, kept]) {
    await says(parent).toContain("This link is on hold");
    await expect(parent.page.getByRole("listitem")).toHaveCount(0);
  }
  await inspect(kept.page, "link-on-hold");
  const helper = await another(browser, pass);
  await helper.tap("Join on this phone");
  await expect(helper.page.getByRole("alert")).toContainText("a leader must confirm this pass");

  await signInAgain(leader);
  await leader.open("Settings");
  await says(leader).toContain("Check 4");
  await expect(page.getByRole("group", { name: "Last year" })).toContainText("On hold");
  await page.getByRole("group", { name: "Last year" }).scrollIntoViewIfNeeded();
  await inspect(page, "on-hold-settings");
  await leader.open("Check 4");
  await expect(page.getByRole("heading", { name: /Foxes.*was it counted/ })).toBeVisible();
  await inspect(page, "on-hold-check");
  await leader.tap("Already counted");
  await expect(leader.link("Check 3")).toBeVisible();
  await inspect(page, "on-hold-list");
  await choose(leader, "Last year", "End the link");
  await leader.tap("Yes, end the link");
  await choose(leader, "Parents", "Confirm the link");
  await says(kept).toContain("Eagles");
  await says(ended).toContain("This link has ended");
  await expect(page.getByRole("group")).toHaveText([/Sam/]);
  expect(await demo.totals()).toEqual({ Foxes: 5 });
  await Promise.all([ended, kept, helper].map((phone) => phone.page.context().close()));
});

test("a board shows no scores until a leader confirms it", async ({ page, browser, server }) => {
  const leader = await signIn(page, server.url);
  const hall = await another(browser, `${server.url}/board`);
  await leader.open("Boards");
  await leader.tap("Pair a board");
  await page.getByRole("dialog").getByLabel("Code on the board").fill(String(await hall.page.getByText(/^[A-Z0-9]{4}-[A-Z0-9]{4}$/).textContent()));
  await leader.tap("Pair");
  await says(hall).toContain("Eagles");
  await (await server.backUp())();

  await says(hall).toContain("Waiting for a leader");
  await expect(hall.page.getByRole("listitem")).toHaveCount(0);
  await inspect(hall.page, "board-on-hold");
  await signInAgain(leader);
  await leader.open("Boards");
  await says(leader).toContain("On hold");
  await leader.button("Confirm the board").scrollIntoViewIfNeeded();
  await inspect(page, "board-confirm");
  await leader.tap("Confirm the board");
  await says(hall).toContain("Eagles");
  await hall.page.context().close();
});

test("an award that OSM got after an image of the disk was taken is asked about, and not doubled", async ({ page, server, demo }) => {
  await demo.setTotal(ids.eagles, 18);
  const leader = await signIn(page, server.url);
  await demo.break("down");
  await leader.award("+5 Eagles");
  await expect(leader.total("Eagles").locator("..")).toContainText("on server");
  const putBack = await server.takeImage();
  await demo.mend("down");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 23 });
  await putBack();

  await says(leader).toContain("1 award to check");
  await leader.open("Check 1");
  await expect(page.locator(".figures")).toHaveText(/Before18.*OSM then had23/);
  await inspect(page, "image-question");
  await leader.tap("Already counted");
  await leader.open("Back to awarding");
  await leader.endsAt(demo, { Eagles: 23 });
});
