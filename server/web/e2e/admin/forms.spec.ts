// What was typed is not lost, and a tap or a key does only what it was aimed at.
import type { Locator, Page } from "@playwright/test";
import { settleMs } from "../../src/admin/data/pace.ts";
import { expect, ids } from "../demo.ts";
import { dump, hold } from "./database.ts";
import { addTeam, history, test, type Phone } from "./phone.ts";

const openInspection = ["Other amount or reason…", "Inspection: points for each patrol…"];
const box = (page: Page, name: string): Locator => page.getByRole("textbox", { name, exact: true });
const about = (page: Page, patrol: string): Locator => page.getByRole("button", { name: new RegExp(`^${patrol}`) });

async function expectFields(page: Page, fields: Record<string, string>): Promise<void> {
  for (const [name, value] of Object.entries(fields)) await expect(box(page, name)).toHaveValue(value);
}

async function fill(page: Page, fields: Record<string, string>): Promise<void> {
  for (const [name, value] of Object.entries(fields)) await box(page, name).fill(value);
}

/** Gives the form's writes to IndexedDB their turn. */
async function close(phone: Phone): Promise<void> {
  await phone.tap("Close");
  await dump(phone.page);
}

test("a tap on a message dismisses it, and reaches nothing under it", async ({ phone, page, demo }) => {
  await phone.pause();
  await phone.tap("+5 Wolves", "Undo");
  const message = page.getByText(/^Undone: Wolves/);
  await expect(message).toBeVisible();
  // With large text the header scrolls away, and a button can be under the message.
  await page.evaluate(() => (document.documentElement.style.fontSize = "200%"));
  await expect(page.locator("body")).toHaveClass(/cramped/);
  await phone.button("+5 Foxes").evaluate((button) => button.scrollIntoView());
  await page.clock.runFor(settleMs);
  const { x = 0, y = 0 } = (await phone.button("+5 Foxes").boundingBox()) ?? {};
  await page.mouse.click(x + 30, y + 20);
  await expect(message).toBeHidden();
  await page.mouse.click(x + 30, y + 20);
  await phone.tap("+5 Foxes");
  await phone.endsAt(demo, { Foxes: 5 });
});

test("each section's forms keep their amounts and reason until they are awarded, and again after Undo", async ({ phone, page, demo }) => {
  const [scouts, cubs, single] = [{ Eagles: "8", Owls: "6", "Reason (optional)": "Tents" }, { "Red Six": "3", "Reason (optional)": "Scarves" }, { Points: "25", "Reason (optional)": "Knots" }];
  await phone.tap(...openInspection);
  await fill(page, scouts);
  await close(phone);
  await phone.choose("Cubs");
  await phone.tap(...openInspection);
  await fill(page, cubs);
  await close(phone);
  await phone.choose("Scouts");
  await phone.press(about(page, "Hawks"));
  await fill(page, single);
  await close(phone);
  await page.reload();

  await phone.pause();
  await phone.press(about(page, "Foxes"));
  await expectFields(page, single);
  await phone.tap("Award +25 to Foxes", "Undo");
  await expect(page.getByText(/^Undone: Foxes/)).toBeVisible();
  await phone.tap("Other amount or reason…");
  await expectFields(page, single);
  await phone.tap("Start again", "Inspection: points for each patrol…");
  await expectFields(page, scouts);
  await phone.tap("Award to 2 patrols", "Undo");
  await expect(page.getByText(/^Undone: Eagles/)).toBeVisible();
  await phone.tap(...openInspection);
  await expectFields(page, scouts);
  await fill(page, { Owls: "9" });
  await phone.award("Award to 2 patrols");
  await phone.endsAt(demo, { Eagles: 8, Owls: 9 });
  await phone.tap(...openInspection);
  await expectFields(page, { Eagles: "", "Reason (optional)": "Inspection" });
  await close(phone);
  await phone.choose("Cubs");
  await phone.tap(...openInspection);
  await expectFields(page, cubs);
});

test("a form opens as it was left, however slow the phone's storage is", async ({ phone, page, demo }) => {
  await phone.tap(...openInspection);
  await fill(page, { Owls: "4" });
  await close(phone);
  const release = await hold(page);
  await phone.tap(...openInspection);
  await fill(page, { Eagles: "8" });
  await phone.tap("Close", ...openInspection);
  await expectFields(page, { Owls: "4", Eagles: "8" });
  await phone.tap("Award to 2 patrols", ...openInspection);
  await expectFields(page, { Owls: "", Eagles: "" });
  await phone.tap("Close");
  await release();
  await phone.endsAt(demo, { Eagles: 8, Owls: 4 });
});

test("Back closes a form and leaves its screen, and otherwise goes to the screen before", async ({ phone, page }) => {
  await phone.open("History");
  await phone.open("Points");
  await phone.tap(...openInspection);
  await fill(page, { Owls: "4" });
  await page.goBack();
  await expect(page.getByRole("dialog")).toBeHidden();
  await expect(phone.total("Owls")).toHaveText("0");
  await phone.tap(...openInspection);
  await expectFields(page, { Owls: "4" });
  await phone.tap("Close");
  await phone.open("Settings");
  await phone.tap("Change the quick buttons", "Close", "Change the quick buttons", "Close");
  for (const title of [/^Points/, /^History/]) {
    await page.evaluate(() => window.history.back());
    await expect(page).toHaveTitle(title);
  }
});

for (const seen of ["before", "only when"]) {
  test(`a form is not sent as another leader, whose sign-in is noticed ${seen} it is submitted`, async ({ phone, page, context, demo }) => {
    await phone.tap("Other amount or reason…", "Choose all");
    if (seen === "only when") await page.route("**/api/admin/session", (route) => route.abort());
    await context.request.get(`${demo.osmURL}/sign-in/${ids.otherLeader}`);
    if (seen === "before") await page.evaluate(() => dispatchEvent(new Event("online")));
    else await phone.tap("Award +10 to 6 patrols");
    await expect(page.getByRole("alert")).toContainText("Other Leader has signed in on this phone, so the open form was closed.");
    await expect(page.getByRole("dialog")).toBeHidden();
    await page.unrouteAll();
    await phone.endsAt(demo, {});
    expect(await history(await demo.leader())).toEqual([]);
  });
}

for (const [section, sectionId] of [["Scouts", ids.scouts], ["Game teams", 0]] as const) {
  test(`blanking a note in ${section} spares the same words from another form`, async ({ phone, page, context, demo }) => {
    const leader = await demo.leader();
    if (sectionId === 0) for (const name of ["Eagles", "Foxes", "Owls"]) await addTeam(leader, name);
    await phone.choose(section);
    await expect(page.locator(".patrol")).toHaveCount(sectionId === 0 ? 3 : 6);
    await context.setOffline(true);
    await page.clock.setFixedTime(Date.now());
    for (const fields of [{ Eagles: "1", Foxes: "2" }, { Owls: "3" }] as Record<string, string>[]) {
      await phone.tap(...openInspection);
      await fill(page, { ...fields, "Reason (optional)": "Knots" });
      await phone.press(phone.button(/^Award to/));
    }
    await context.setOffline(false);
    await phone.open("History");
    await phone.until(() => phone.button("Knots").count()).toBe(3);
    await phone.press(page.locator(".award", { hasText: "Eagles" }).getByRole("button", { name: "Knots" }));
    await phone.tap("Remove the reason");
    await expect(page.getByText("The reason is removed.")).toBeVisible();
    expect(Object.fromEntries((await history(leader, sectionId)).map(({ points, note }) => [points, note]))).toEqual({ 1: "", 2: "", 3: "Knots" });
  });
}

test("a held Enter awards once, and Undo is one key away", async ({ phone, page, demo }) => {
  await phone.pause();
  await phone.button("+5 Eagles").focus();
  for (let i = 0; i < 10; i++) await page.keyboard.down("Enter");
  await page.keyboard.up("Enter");
  await expect(phone.total("Eagles")).toHaveText("5");
  await page.keyboard.press("Enter");
  await expect(phone.total("Eagles")).toHaveText("10");

  await page.keyboard.press("Tab");
  await expect(phone.button(/^Undo Eagles\s\+5$/)).toBeFocused();
  await page.keyboard.press("Enter");
  await expect(phone.total("Eagles")).toHaveText("5");
  await expect(phone.button("+5 Eagles")).toBeFocused();

  await phone.button("+1 Owls").press("Space");
  await expect(phone.button("Undo")).toHaveAccessibleDescription("+1 Owls");
  await page.keyboard.press("Control+z");
  await expect(phone.total("Owls")).toHaveText("0");
  await phone.endsAt(demo, { Eagles: 5 });
});
