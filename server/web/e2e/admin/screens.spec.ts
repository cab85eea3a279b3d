// Each screen does its job, and passes axe in light and dark. With SCREENSHOTS
// set to a folder, these tests also save a picture of each there.
import { readFile } from "node:fs/promises";
import { expect, ids } from "../demo.ts";
import { inspect } from "./inspect.ts";
import { makeConflict, test } from "./phone.ts";

test("the first visit offers to sign in, and the app is installable", async ({ page, context }) => {
  await page.goto("/");
  await expect(page.getByRole("link", { name: "Sign in with OSM" })).toBeVisible();
  await inspect(page, "welcome");
  const { installabilityErrors } = await (await context.newCDPSession(page)).send("Page.getInstallabilityErrors");
  expect(installabilityErrors.filter(({ errorId }) => errorId !== "in-incognito")).toEqual([]);
});

test("awarding, undoing and the history", async ({ phone, page, demo }) => {
  for (const target of await page.locator("button, a, select").all()) {
    await expect(target).toBeInViewport({ ratio: 1 });
    const box = await target.boundingBox();
    expect(Math.min(box?.width ?? 0, box?.height ?? 0)).toBeGreaterThanOrEqual(44);
  }
  await phone.tap("+5 Wolves", "Undo");
  await expect(phone.total("Wolves")).toHaveText("0");
  await phone.tap("Other amount or reason…", "Inspection: points for each patrol…", "Minus for Otters");
  await inspect(page, "inspection");
  await phone.tap("Close");

  await phone.tap("Other amount or reason…");
  await page.getByRole("checkbox", { name: "Eagles" }).check();
  await page.getByRole("checkbox", { name: "Owls" }).check();
  await page.getByRole("textbox", { name: "Points" }).fill("1001");
  await expect(page.getByRole("alert")).toContainText("at most 1,000");
  await expect(phone.button("Enter the points")).toBeDisabled();
  await page.getByRole("textbox", { name: "Points" }).fill(" 12 ");
  await page.getByLabel("Reason").fill("=1+1 <b>knots</b>");
  await inspect(page, "award");
  await page.getByLabel("Reason").press("Enter");
  await phone.endsAt(demo, { Eagles: 12, Owls: 12 });

  const other = await demo.leader(ids.otherLeader);
  await other("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.foxes, points: 7, note: "Inspection" }] });
  await expect(phone.total("Foxes")).toHaveText("7");
  await inspect(page, "points");

  await phone.open("History");
  await expect(page.locator(".award").first()).toHaveText(/\+7.*Foxes Inspection.*Other Leader.*In OSM · 0 → 7/);
  await phone.tap("Undo +12 Owls");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 12, Foxes: 7 });
  await expect(page.locator(".award", { hasText: "Undone" }).first()).toContainText("Owls =1+1 <b>knots</b>");
  await expect(page.getByRole("img", { name: /ending at Eagles 12, Foxes 7/ })).toBeVisible();
  await inspect(page, "history");
  const download = page.waitForEvent("download");
  await phone.open("Export CSV");
  expect(await readFile(await (await download).path(), "utf8")).toContain("'=1+1 <b>knots</b>");

  await other("POST", `/sections/${ids.scouts}/standings`, { name: "Half term" });
  await phone.open("Standings");
  await expect(page.getByRole("region", { name: "Half term" })).toBeVisible();
  await inspect(page, "standings");
  await phone.tap("End the term…");
  await inspect(page, "end-of-term");
});

test("a conflict is resolved from the phone", async ({ phone, page, demo }) => {
  await makeConflict(demo, await demo.leader());
  await phone.open("Check 1");
  await expect(page.locator(".figures dd")).toHaveText(["0", "5", "40"]);
  await inspect(page, "conflict");
  await phone.tap("Add +5 again");
  await phone.open("Points");
  await phone.endsAt(demo, { Eagles: 45 });
});

test("the header says why awards wait on the server, and until when", async ({ phone, page, demo }) => {
  await demo.break("rate-limit");
  await phone.award("+5 Eagles");
  await expect(phone.status).toContainText(/1 award waiting.*OSM is limiting requests. Next try \d/);
  await expect(page.getByRole("listitem", { name: "Eagles" })).toContainText("+5 on server");
  await phone.press(phone.status);
  await expect(page.getByRole("dialog")).toContainText("On the server: 1");
  await inspect(page, "status");
  await page.keyboard.press("Escape");
  await expect(phone.status).toBeFocused();
});

test("colours and game teams", async ({ phone, page, demo }) => {
  await phone.open("Settings");
  await phone.tap("Eagles red");
  await page.getByRole("radio", { name: "orange" }).check();
  await phone.tap("Save");
  await expect(page.getByRole("button", { name: "Eagles orange" })).toBeVisible();
  await page.getByRole("checkbox", { name: "between terms" }).click();
  const other = await demo.leader(ids.otherLeader);
  await expect.poll(async () => (await other("GET", `/sections/${ids.scouts}/settings`)).json() as Promise<unknown>).toMatchObject({ patrolColors: { [ids.eagles]: "orange" }, showBetweenTerms: true });
  await inspect(page, "settings");

  await phone.choose("Game teams");
  await phone.tap("Add a team");
  await page.getByLabel("Name").fill("Pirates");
  await inspect(page, "team");
  await phone.tap("Save");
  await phone.open("Points");
  await phone.award("+5 Pirates");
  await expect(phone.total("Pirates")).toHaveText("5");
  await expect(phone.status).toContainText("All saved");
  await expect(phone.total("Pirates")).toHaveText("5");
  await phone.open("Settings");
  await phone.tap("Reset scores", "Yes, reset scores");
  await phone.open("Points");
  await expect(phone.total("Pirates")).toHaveText("0");
  expect(await demo.totals()).toEqual({});
});
