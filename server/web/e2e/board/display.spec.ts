// Tonight's points, hidden scores and the reveal: a leader's phone, the hall's television and a parent's link together.
import { expect, type Page } from "@playwright/test";
import { settleMs } from "../../src/admin/data/pace.ts";
import { openPhone, Phone } from "../admin/phone.ts";
import { ids } from "../demo.ts";
import { rows, scouts, test } from "./hall.ts";

const display = `/sections/${scouts}/display`;
const colourOf = (page: Page, name: string) => page.locator(".name", { hasText: name }).evaluate((element) => getComputedStyle(element).color);

test("a leader hides the scores and reveals them, on a television that reloads offline and on a parent's phone", async ({ board, leader, wifi, demo, browser }, info) => {
  await board.emulateMedia({ reducedMotion: "reduce" });
  await leader.award(scouts, { [ids.eagles]: 812, [ids.foxes]: 13, [ids.hawks]: 250, [ids.otters]: 250, [ids.owls]: 947, [ids.wolves]: 466 });
  await leader.pair(board, scouts);
  const foxesColour = await colourOf(board, "Foxes");
  await board.waitForFunction(() => navigator.serviceWorker.controller);

  const phones = await browser.newContext({ viewport: { width: 360, height: 640 }, reducedMotion: "reduce", serviceWorkers: "block" });
  await phones.clock.install();
  const phone = new Phone(await phones.newPage());
  await demo.signIn(phone.page);
  await phone.choose("Scouts");
  await phone.open("Boards");
  await phone.tap("Hide the scores");
  await expect(board.getByRole("heading", { name: "The scores are hidden" })).toBeVisible();
  expect(await board.evaluate(() => localStorage.getItem("patrolsync-board"))).not.toContain('"score"');

  const parent = await phones.newPage();
  const askNow = () => parent.evaluate(() => dispatchEvent(new Event("online")));
  await parent.goto((await leader.call<{ url: string }>("POST", `/sections/${scouts}/links`, { name: "Parents" })).url);
  await expect(parent.getByRole("heading", { name: "The scores are hidden" })).toBeVisible();
  await parent.screenshot({ path: info.outputPath("parent-hidden.png") });

  // The clock stands still, so the second tap is within a double tap however slow the machine is.
  await phone.pause();
  await phone.tap("Reveal last place");
  const next = await phone.button("Reveal 4th place").boundingBox();
  await phone.page.mouse.click(Number(next?.x) + 20, Number(next?.y) + 20);
  await phones.clock.runFor(settleMs);
  await phones.clock.resume();
  await expect.poll(() => rows(board)).toEqual(["6 Foxes 13"]);
  expect(await colourOf(board, "Foxes")).toBe(foxesColour);
  expect(await leader.call("GET", display)).toMatchObject({ revealed: 1 });

  await phone.tap("Reveal 4th place");
  const threeShown = ["4 Hawks 250", "4 Otters 250", "6 Foxes 13"];
  await expect.poll(() => rows(board)).toEqual(threeShown);
  await askNow();
  await expect.poll(() => rows(parent)).toEqual(threeShown);
  for (const [name, page] of Object.entries({ board, parent, phone: phone.page })) await page.screenshot({ path: info.outputPath(`${name}-reveal.png`) });

  wifi.cut();
  await board.reload();
  await expect(board.getByRole("status")).toContainText("Cannot reach the server");
  await expect.poll(() => rows(board)).toEqual(threeShown);
  // Another leader takes a step, and the phone follows.
  await leader.call("PATCH", display, { reveal: 3 });
  await phone.tap("Reveal 2nd place", "Reveal the winner");
  wifi.mend();
  await board.evaluate(() => dispatchEvent(new Event("online")));
  await expect(board.getByRole("heading", { name: "Winner: Owls!" })).toBeVisible();
  await expect.poll(() => rows(board)).toEqual(["1 Owls 947", "2 Eagles 812", "3 Wolves 466", ...threeShown]);
  await askNow();
  await expect(parent.getByRole("heading", { name: "Winner: Owls!" })).toBeVisible();
  for (const [name, page] of Object.entries({ board, parent })) await page.screenshot({ path: info.outputPath(`${name}-winner.png`) });

  await demo.setTotal(ids.foxes, 5000);
  await leader.award(scouts, { [ids.foxes]: 1 });
  await phone.tap("Back to live scores");
  await expect.poll(() => rows(board)).toContain("1 Foxes 5001");
  await phone.tap("Tonight’s points");
  await expect(board.getByRole("heading")).toHaveText("Scouts tonight");
  expect(await board.locator(".change").count()).toBe(0);
  await expect.poll(() => rows(board)).toContain("6 Foxes 14");
  await phone.page.screenshot({ path: info.outputPath("phone-tonight.png") });
  await phones.close();
});

test("the card says which boards the hiding has reached", async ({ board, leader, wifi, demo, browser }) => {
  await leader.pair(board, scouts);
  await expect(board.getByRole("listitem")).toHaveCount(6);
  const phones = await browser.newContext();
  const phone = await openPhone(await phones.newPage(), demo);
  await phone.open("Boards");
  wifi.cut();
  await phone.tap("Hide the scores");
  const card = phone.page.getByRole("region", { name: "What boards and links show" });
  await expect(card).toContainText("Hall is offline, and may still show the scores.");
  wifi.mend();
  await board.evaluate(() => dispatchEvent(new Event("online")));
  await expect(card).toContainText("Hall shows no scores.");
  await expect(board.getByRole("listitem")).toHaveCount(0);
  await phones.close();
});

test("a guest's paused timer goes when the board goes back to its host", async ({ board, leader, demo }) => {
  const guest = await demo.leader(ids.otherLeader);
  const path = await leader.pair(board, ids.cubs);
  const { invitation: code } = await leader.call<{ invitation: string }>("PATCH", path, { invite: true });
  await guest("POST", "/scoreboards/join", { code, sectionId: scouts });
  await guest("PATCH", path, { showNow: scouts });
  await leader.call("POST", `${path}/timer`, { command: "start", duration: 600 });
  await guest("POST", `${path}/timer`, { command: "pause" });
  await expect(board.getByLabel("Paused")).toBeVisible();
  await guest("PATCH", path, { endShowNow: true });
  await expect(board.getByRole("heading")).toHaveText("Cubs");
  await expect(board.getByRole("timer")).toBeHidden();
});

test("a patrol that loses its members in OSM stays for as long as it has points", async ({ board, leader, demo }) => {
  await leader.award(scouts, { [ids.owls]: 40 });
  await leader.pair(board, scouts);
  await demo.empty(ids.owls);
  await demo.empty(ids.wolves);
  await leader.call("POST", `/sections/${scouts}/refresh`);
  await expect(board.getByRole("listitem")).toHaveCount(5);
  await expect.poll(() => rows(board)).toContain("1 Owls 40");
  await leader.award(scouts, { [ids.owls]: -40 });
  await expect(board.getByRole("listitem")).toHaveCount(4);
});
