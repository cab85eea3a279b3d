// Every action says that it worked or why not, and is harmless to repeat.
import { readFile } from "node:fs/promises";
import type { Settings } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { addTeam, gate, loseReply, loseRequest, submitURL, test, writes } from "./phone.ts";

for (const [breakage, why] of [["down", /OSM.*not answering/], ["revoke", /Your login to OSM has ended/]] as const) {
  test(`reading OSM again says why it did not: ${breakage}`, async ({ phone, page, demo }) => {
    await demo.break(breakage);
    await phone.press(phone.status);
    await phone.tap("Read OSM again now");
    await expect(page.getByRole("alert")).toContainText(why);
    await expect(page.locator(".status")).toHaveClass(/warn/);
    await expect(page.locator("body")).not.toContainText("this leader");
  });
}

test("reading OSM again says that it worked, and that a second read came too soon", async ({ phone, page, demo }) => {
  await demo.setTotal(ids.eagles, 40);
  await phone.press(phone.status);
  await phone.tap("Read OSM again now");
  await expect(page.getByText("just been read from OSM")).toBeVisible();
  await expect(phone.total("Eagles")).toHaveText("40");
  await phone.press(phone.status);
  await phone.tap("Read OSM again now");
  await expect(page.getByRole("alert")).toContainText("These totals are from");
  await expect(phone.status).toContainText("Totals may be out of date");
});

test("an export is whole, or is refused with the reason", async ({ phone, page, context }) => {
  const files: string[] = [];
  page.on("download", (download) => files.push(download.suggestedFilename()));
  const refusal = page.getByText("Nothing was exported");
  await page.route(submitURL, loseRequest);
  await phone.tap("+5 Eagles");
  await phone.open("History");
  await phone.open("Export CSV");
  await expect(refusal).toContainText("would miss 1 award still on this phone");

  await page.unrouteAll();
  const download = page.waitForEvent("download");
  await phone.open("Export CSV");
  expect(await readFile(await (await download).path(), "utf8")).toMatch(/,5,,Test Leader,/);
  // The list, and with it the button, must not be left empty by the faults below.
  await expect(page.locator(".award")).toContainText(/On the server|In OSM/);

  // Every route fails, since any answer from the server would rightly change the message.
  await page.route("**/api/**", (route) => route.fulfill({ status: 502, body: "Bad gateway" }));
  await expect.poll(() => phone.quiet).toBe(true);
  await phone.open("Export CSV");
  await expect(refusal).toContainText("not answering");
  await context.clearCookies();
  await page.unrouteAll();
  await phone.open("Export CSV");
  await expect(refusal).toContainText("Your session has ended");
  expect(files).toEqual([expect.stringMatching(/^awards-scouts-.*\.csv$/i)]);
});

test("a socket that goes silent is noticed in seconds, and a stalled link is shown", async ({ phone, page, demo }) => {
  let silent = false;
  const [connected, connect] = gate();
  await page.routeWebSocket("**/ws/admin", (near) => {
    near.connectToServer().onMessage((message) => {
      if (!silent) near.send(message);
      if (message.includes("pong")) connect();
    });
  });
  await page.reload();
  await connected;
  await expect.poll(() => phone.quiet).toBe(true);
  silent = true;
  const [released, release] = gate();
  await page.route("**/api/**", (route) => released.then(() => route.continue()));
  await (await demo.leader(ids.otherLeader))("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.foxes, points: 7 }] });
  for (let seconds = 0; seconds < 15; seconds++) await page.clock.runFor(1000);
  await expect(phone.status).toContainText("The connection is slow");
  release();
  await expect(phone.total("Foxes")).toHaveText("7");
});

test("Take away holds while the amount is typed over", async ({ phone, page, demo }) => {
  await phone.press(page.getByRole("button", { name: /^Eagles/ }));
  await phone.tap("Take away");
  await phone.press(page.getByRole("textbox", { name: "Points" }));
  await page.keyboard.type("20");
  await phone.tap("Award −20 to Eagles");
  await phone.endsAt(demo, { Eagles: -20 });
});

test("a new team takes the colour in its name, and a Save after a lost reply makes no second team", async ({ phone, page }) => {
  await phone.choose("Game teams");
  await phone.open("Settings");
  await phone.tap("Add a team");
  const name = page.getByLabel("Name");
  await name.fill("  ");
  await phone.tap("Save");
  await expect(name).toHaveAttribute("aria-invalid", "true");
  await expect(name).toHaveAccessibleDescription("Give the team a name.");

  await page.route("**/adhoc/patrols", loseReply, { times: 1 });
  await name.fill("Blue Teem");
  await phone.tap("Save");
  await expect(page.getByRole("alert")).toContainText(/connection/);
  await name.fill("Blue Team");
  await phone.tap("Save");
  await expect(page.getByRole("dialog")).toBeHidden();
  await expect(page.locator("main .chip:has(.colour)")).toHaveText(["Blue Team blue"]);
});

test("a failure that comes after its sheet has closed is still shown", async ({ phone, page }) => {
  const [released, release] = gate();
  await page.route("**/settings/colors/*", (route) => released.then(() => route.abort()));
  await phone.open("Settings");
  await phone.tap("Eagles red");
  await phone.press(page.locator("label", { hasText: "orange" }));
  await phone.tap("Save");
  await expect(phone.button("Save")).toHaveAttribute("aria-busy", "true");
  await phone.tap("Close");
  await expect(page.getByRole("dialog")).toBeHidden();
  release();
  await expect(page.getByRole("alert")).toContainText("No answer came to your last change");
});

test("two leaders choose colours at once, and both stand", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  await page.route("**/settings/**", writes((route) => other("PUT", `/sections/${ids.scouts}/settings/colors/${ids.foxes}`, { color: "white" }).then(() => route.continue())));
  await phone.open("Settings");
  await phone.tap("Eagles red");
  await phone.press(page.locator("label", { hasText: "orange" }));
  await phone.tap("Save");
  await expect(page.getByText("Saved.")).toBeVisible();
  const { patrolColors } = (await (await other("GET", `/sections/${ids.scouts}/settings`)).json()) as Settings;
  expect(patrolColors).toMatchObject({ [ids.eagles]: "orange", [ids.foxes]: "white", [ids.hawks]: "blue" });
});

test("a tap for a deleted team goes with it, or says so if another phone deleted it", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const [, vikings] = [await addTeam(leader, "Pirates"), await addTeam(leader, "Vikings")];
  await phone.choose("Game teams");
  await page.route(submitURL, loseRequest);
  await phone.attempt("+5 Pirates");
  await phone.award("+1 Vikings");
  await phone.open("Settings");
  await phone.tap("Pirates red", "Delete", "Yes, delete");
  await expect(phone.status).toContainText("1 award waiting");

  await leader("DELETE", `/adhoc/patrols/${vikings}`);
  await page.unrouteAll();
  await phone.until(() => page.getByRole("alert").allTextContents()).toEqual([expect.stringMatching(/^Refused: Vikings\s\+1Game teams, [^.]+\. The team has been deleted\. Dismiss$/)]);
  await phone.tap("Dismiss");
  await expect(phone.status).toContainText("All saved");
});

test("a leader with no sections reads why first", async ({ page, demo }) => {
  await page.route("**/api/admin/sections", (route) => route.fulfill({ json: { sections: [], message: "Ask for that permission." } }));
  await demo.signIn(page);
  await expect(page.locator(".empty")).toHaveText(/^OSM gave you no sectionsAsk for that permission\./);
});
