// The page of whoever looks after the server. With SCREENSHOTS set to a folder, it also saves pictures there.
import { readFile } from "node:fs/promises";
import type { Page } from "@playwright/test";
import type { Session } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { inspect } from "./inspect.ts";
import { loseReply, test, type Phone } from "./phone.ts";

const contact = "Sam <b>Taylor</b>, sam.taylor.scout.leader@1st-example-scouts.example.org";

async function openServer(phone: Phone): Promise<void> {
  await phone.open("Settings");
  await phone.open("Look after the server");
  await expect(phone.page.getByText("Points are being saved.")).toBeVisible();
}

/** Checks that nothing sticks out sideways at 360 px, in ordinary and in doubled text. */
async function fits(page: Page, name: string): Promise<void> {
  for (const size of [200, 100]) {
    await page.setViewportSize({ width: 360, height: process.env.SCREENSHOTS ? 22 * size + (size - 100) * 25 : 640 });
    await page.evaluate((percent) => (document.documentElement.style.fontSize = `${percent}%`), size);
    const outside = await page.locator("main *").evaluateAll((all) => all.filter((element) => element.getBoundingClientRect().right > innerWidth).map((element) => element.outerHTML.slice(0, 80)));
    expect.soft(outside, `${name} at ${size}%`).toEqual([]);
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${size}.png` });
  }
}

test("the first leader gives a contact, which others see on a bad day, and mends that day from the page", async ({ phone, page, otherPhone, demo }) => {
  await openServer(phone);
  const field = page.getByLabel("Your name, and a number or an email");
  await field.fill("x".repeat(121));
  await phone.tap("Save the contact");
  await expect(field).toHaveAccessibleDescription(/1 to 120 characters/);
  await field.fill(contact);
  await phone.tap("Save the contact");
  await expect(page.getByText("Saved.", { exact: true })).toBeVisible();

  await demo.break("block");
  await otherPhone.award("+5 Eagles");
  await otherPhone.until(() => otherPhone.status.textContent()).toContain("OSM has blocked this app");
  await otherPhone.press(otherPhone.status);
  await expect(otherPhone.page.getByRole("dialog")).toContainText(`lifts the block. Contact: ${contact}`);
  await demo.signIn(otherPhone.page, ids.otherLeader);
  await expect(otherPhone.page.getByText(`Contact: ${contact}`)).toBeVisible();
  await otherPhone.page.goto(`${demo.url}/admin/#server`);
  await expect(otherPhone.page.getByRole("heading", { name: "You do not look after this server" })).toBeVisible();

  await phone.tap("Check again");
  const blocked = page.getByRole("listitem").filter({ hasText: "OSM has blocked this server." });
  await expect(blocked).toContainText("Ask OSM's support");
  await fits(page, "server");
  await inspect(page, "server");
  await phone.tap("Start sending again");
  await demo.mend("block");
  await phone.tap("Yes, start sending again");
  await expect(blocked).toBeHidden();
  await expect.poll(() => demo.totals()).toMatchObject({ Eagles: 5 });
});

test("the reminder leads to a download", async ({ phone, page }) => {
  // The server's own reckoning of a term is tested in Go.
  await page.route("**/api/admin/session", async (route) => {
    const session = (await (await route.fetch()).json()) as Session;
    await route.fulfill({ json: { ...session, care: { ...session.care, backupDue: true } } });
  });
  await page.reload();
  await phone.open("Back up");
  await expect(page.getByRole("heading", { name: "Time to download a backup" })).toBeVisible();
  await page.unrouteAll({ behavior: "wait" });
  const [download] = await Promise.all([page.waitForEvent("download"), phone.tap("Download a backup")]);
  expect(download.suggestedFilename()).toMatch(/^patrolsync-backup-[\d-]{10}\.db$/);
  expect(await readFile(await download.path(), "latin1")).toMatch(/^SQLite format 3.*Test Leader/s);
  await expect(page.getByText("The last was downloaded on")).toBeVisible();
  await expect(phone.link("Back up")).toBeHidden();
});

test("a leader is removed, let back in, and handed the server", async ({ phone, page, otherPhone, demo }) => {
  await openServer(phone);
  await phone.press(phone.button(/^Other Leader/));
  await phone.tap("Remove this leader");
  await fits(page, "server-leader");
  await phone.tap("Yes, remove this leader");
  await otherPhone.until(() => otherPhone.status.textContent()).toContain("Your session has ended");
  await demo.signIn(otherPhone.page, ids.otherLeader);
  await expect(otherPhone.page.getByText("You have been removed")).toBeVisible();

  await phone.press(phone.button(/^Other Leader Removed/));
  await phone.tap("Let them back in");
  await expect(page.getByRole("dialog")).toBeHidden();
  await phone.press(phone.button(/^Other Leader Scouts/));
  await phone.tap("Hand over to them", "Yes, hand over to them");
  await expect(page.getByText("If something is wrong, contact: Other Leader")).toBeVisible();
  await demo.signIn(otherPhone.page, ids.otherLeader);
  await openServer(otherPhone);
});

test("a change that worked, and took its own card away, is not called a failure when its reply is lost", async ({ phone, page, demo }) => {
  await demo.leader(ids.otherLeader);
  await openServer(phone);
  await page.route(`**/server/caretakers/${ids.leader}`, loseReply);
  await phone.press(phone.button(/^Other Leader/));
  await phone.tap("Hand over to them", "Yes, hand over to them");
  await expect(page.getByRole("heading", { name: "You do not look after this server" })).toBeVisible();
  await expect(page.getByRole("alert")).toContainText("check whether it was made");
});

test("a saved contact gives way to another caretaker's", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  await (await demo.leader())("PUT", `/server/caretakers/${ids.otherLeader}`);
  await openServer(phone);
  const field = page.getByLabel("Your name, and a number or an email");
  await field.fill("Sam ");
  await phone.tap("Save the contact");
  await expect(field).toHaveValue("Sam");
  await other("PUT", "/server/contact", { contact: "Alex" });
  await phone.until(() => field.inputValue(), 30_000).toBe("Alex");
});
