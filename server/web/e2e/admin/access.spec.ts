// Who may come in, and what a leader keeps when OSM takes a section from them.
import type { SectionList, Session } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { dump } from "./database.ts";
import { submit, test } from "./phone.ts";

test("a leader of another group is turned away by a clear page, with no session", async ({ page, demo }) => {
  await page.goto(demo.osmURL);
  const opened = page.waitForEvent("popup");
  await page.getByRole("link", { name: "Leader of Another Group" }).click();
  const refusal = await opened;
  await expect(refusal.getByText(/belongs to another Scout group.*Nothing of yours has been kept/)).toBeVisible();
  await page.goto("/admin/");
  await expect(page.getByRole("link", { name: "Sign in with OSM" })).toBeVisible();
});

test("a leader whom OSM refuses loses the section, on their phone too, but for their own unsynced award", async ({ otherPhone: phone, demo }) => {
  const { page } = phone;
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.foxes, 7]);
  await leader("POST", `/sections/${ids.scouts}/links`, { name: "Parents" });
  await phone.open("History");
  await expect(page.locator(".award")).toContainText("Foxes");
  await phone.open("Settings");
  await expect(page.getByRole("group", { name: "Parents" })).toBeVisible();

  await phone.open("Points");
  await demo.break("refuse");
  await phone.award("+5 Eagles");
  await phone.until(() => phone.status.textContent()).toContain("1 award to check");
  const refused = page.getByRole("heading", { name: "Could not get this section's patrols" });
  await expect(refused).toBeVisible();
  await phone.open("History");
  await expect(page.locator(".award")).toHaveText([/Eagles.*Not in OSM/]);
  await phone.open("Settings");
  await expect(refused).toBeVisible();
  await expect(page.getByRole("main").getByRole("button")).toHaveText(["Sign out"]);
  expect(JSON.stringify(await dump(page))).not.toMatch(/Foxes|Parents/);

  await demo.mend("refuse");
  await phone.open("Check 1");
  await phone.tap("Try again");
  await phone.open("Back to awarding");
  await phone.endsAt(demo, { Eagles: 5, Foxes: 7 });
});

test("a section that is no longer listed leaves the phone", async ({ phone, page, demo }) => {
  await submit(await demo.leader(), ids.scouts, [ids.foxes, 7]);
  await phone.open("History");
  await expect(page.locator(".award")).toContainText("Foxes");
  await phone.choose("Cubs");
  await page.route("**/api/admin/sections", async (route) => {
    const { sections } = (await (await route.fetch()).json()) as SectionList;
    await route.fulfill({ json: { sections: sections.filter(({ id }) => id !== ids.scouts) } });
  });
  await page.reload();
  await expect(page.getByLabel("Section").locator("option")).toHaveText(["Cubs", "Game teams"]);
  await expect.poll(async () => JSON.stringify(await dump(page))).not.toContain("Foxes");
});

test("a change that finds the login ended offers Sign in at once", async ({ phone, page }) => {
  await phone.open("Settings");
  await phone.tap("Make a pass");
  await page.getByLabel("Name").fill("Sam");
  // The server answers so only once the profile is a minute old, and announces nothing.
  await phone.pause();
  await expect.poll(() => phone.quiet).toBe(true);
  await page.route("**/passes", async (route) => {
    if (route.request().method() === "GET") return route.fallback();
    await page.route("**/session", async (asked) => asked.fulfill({ json: { ...((await (await asked.fetch()).json()) as Session), needsLogin: true } }));
    await route.fulfill({ status: 403, json: { error: "auth_revoked", message: "Your login to OSM has ended. Sign in again." } });
  });
  await phone.tap("Make the pass");
  await expect(page.getByRole("alert")).toContainText("Your login to OSM has ended");
  await expect(phone.status).toContainText("OSM ended your login");
  await page.unrouteAll({ behavior: "ignoreErrors" });
});
