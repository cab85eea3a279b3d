import { expect, type Page } from "@playwright/test";
import { cubs, gameTeams, rows, scouts, test } from "./hall.ts";

const level = ["1 Blue Six 0", "1 Green Six 0", "1 Red Six 0"];
const redAhead = (total: string) => [`1 Red Six ${total}`, "2 Blue Six 0", "2 Green Six 0"];
// Well under the 30 s between polls.
const pushed = { timeout: 10_000 };

async function secondsShown(page: Page): Promise<number> {
  const [minutes, seconds] = ((await page.getByRole("timer").textContent()) ?? "").split(":");
  return 60 * Number(minutes) + Number(seconds);
}

test("pairs, gets an award by push with its dot, and pairs again once unpaired", async ({ board, leader, demo }) => {
  const urls: string[] = [];
  board.on("request", (sent) => urls.push(sent.url())).on("websocket", (socket) => urls.push(socket.url()));
  await expect.poll(() => board.getByAltText("QR code").evaluate((image: HTMLImageElement) => image.naturalWidth)).toBeGreaterThan(0);
  const path = await leader.pair(board, cubs);
  await expect.poll(() => rows(board)).toEqual(level);
  await expect(board.getByRole("heading")).toHaveText("Cubs");

  await demo.break("lose-request");
  const awarded = leader.award(cubs, { 603: 5 });
  await expect(board.getByText("+5")).toBeVisible(pushed);
  await expect.poll(() => rows(board), pushed).toEqual(redAhead("5 •"));
  await awarded;
  await expect.poll(() => rows(board)).toEqual(redAhead("5"));

  await expect(board.getByText("Red Six")).toHaveCSS("color", "rgb(255, 98, 89)");
  await leader.call("PUT", `/sections/${cubs}/settings`, { patrolColors: { 603: "white" }, showBetweenTerms: false });
  await expect(board.getByText("Red Six")).toHaveCSS("color", "rgb(255, 255, 255)", pushed);

  const { token } = JSON.parse(await board.evaluate(() => localStorage.getItem("patrolsync-board") ?? "")) as { token: string };
  expect(urls.join()).toContain("/ws/device");
  expect(urls.join()).not.toContain(token);

  await leader.call("DELETE", path);
  await expect(board.getByText("Pair this scoreboard")).toBeVisible(pushed);
  expect(await board.evaluate(() => localStorage.length)).toBe(0);
  await leader.pair(board, scouts);
  await expect(board.getByRole("listitem")).toHaveCount(6);
});

test("shows the right time after a reconnect", async ({ board, leader, wifi }) => {
  const path = await leader.pair(board, cubs);
  const timer = async (command: string, duration?: number) =>
    (await leader.call<{ timer: { remaining: number } }>("POST", `${path}/timer`, { command, duration })).timer.remaining;
  const whileCutOff = async <T>(act: () => Promise<T>) => {
    wifi.cut();
    await expect(board.getByRole("status")).toContainText("Cannot reach the server");
    return act().finally(() => wifi.mend());
  };

  await timer("start", 300);
  await expect(board.getByRole("timer")).toBeVisible();
  await whileCutOff(async () => {
    const shown = await secondsShown(board);
    await expect.poll(() => secondsShown(board), { message: "it counts on" }).toBeLessThan(shown - 1);
  });
  await board.reload();
  // Resuming a running timer changes nothing, and tells the server's time.
  await expect.poll(async () => Math.abs((await secondsShown(board)) - (await timer("resume")))).toBeLessThanOrEqual(1);

  const left = await whileCutOff(() => timer("pause"));
  await expect(board.getByLabel("Paused")).toBeVisible();
  expect(await secondsShown(board)).toBe(left);
  await timer("resume");
  await expect.poll(() => secondsShown(board)).toBeLessThan(left);

  await whileCutOff(() => timer("reset"));
  await expect(board.getByRole("timer")).toBeHidden();
});

test("shows the server's time after a stall and after a reload offline, on a television whose clock is wrong", async ({ board, leader, wifi }) => {
  await board.addInitScript("{ const now = Date.now; Date.now = () => now() - 3_600_000; }");
  // A page that is loading while the worker starts is never claimed by it.
  await board.waitForFunction(() => navigator.serviceWorker.controller);
  await board.reload();
  const path = await leader.pair(board, cubs);
  const timer = (command: string, duration?: number) => leader.call<{ timer: { remaining: number } }>("POST", `${path}/timer`, { command, duration });
  const error = async () => {
    const { scoreboards } = await leader.call<{ scoreboards: { timer: { remaining: number } }[] }>("GET", "/scoreboards");
    return Math.abs((await secondsShown(board)) - Number(scoreboards[0]?.timer.remaining));
  };

  await wifi.stall(2500, () => timer("start", 300));
  await expect.poll(error).toBeLessThanOrEqual(1);
  await wifi.stall(1500, () => timer("pause"));
  await expect(board.getByLabel("Paused")).toBeVisible();
  expect(await error()).toBe(0);

  await timer("resume");
  await expect(board.getByLabel("Paused")).toBeHidden();
  wifi.cut();
  await board.reload();
  await expect.poll(error).toBeLessThanOrEqual(1);
});

test("replaces a socket that has gone silent", async ({ board, leader }) => {
  await board.clock.install();
  let opened = 0;
  await board.routeWebSocket("**/ws/device", () => opened++);
  await board.reload();
  await leader.pair(board, cubs);
  await expect.poll(() => opened).toBe(1);
  await board.clock.runFor(17_000);
  await expect.poll(() => opened, { timeout: 5000 }).toBeGreaterThan(1);
});

test("keeps its code across a reload, and says when pairing is offline", async ({ board, leader, wifi }) => {
  const code = await board.locator(".code").innerText();
  await board.reload();
  await expect(board.locator(".code")).toHaveText(code);
  wifi.cut();
  await expect(board.getByRole("status")).toContainText("Cannot reach the server");
  wifi.mend();
  await leader.pair(board, cubs);
  await expect.poll(() => rows(board)).toEqual(level);
});

test("keeps its scores offline and across a reload, says how old they are, and catches up", async ({ board, leader, wifi }) => {
  await leader.award(cubs, { 603: 7 });
  await leader.pair(board, cubs);
  await expect.poll(() => rows(board)).toEqual(redAhead("7"));
  await board.waitForFunction(() => navigator.serviceWorker.controller);

  wifi.cut();
  await expect(board.getByRole("status")).toHaveText("Cannot reach the server. Scores from under a minute ago.");
  await board.clock.setFixedTime(Date.now() + 12 * 60_000);
  await board.reload();
  await expect(board.getByRole("status")).toHaveText("Cannot reach the server. Scores from 12 minutes ago.");
  await expect.poll(() => rows(board)).toEqual(redAhead("7"));
  await expect.poll(() => board.evaluate(() => [...document.fonts].map((face) => `${face.family} ${face.status}`))).toEqual(["Lexend loaded", "Lexend loaded", "Twemoji unloaded"]);

  await leader.award(cubs, { 603: 1 });
  wifi.mend();
  await expect.poll(() => rows(board)).toEqual(redAhead("8"));
  await expect(board.getByRole("status")).toBeEmpty();
});

test("says when a leader must sign in again, and keeps the scores", async ({ board, leader, demo }) => {
  await leader.pair(board, cubs);
  await expect.poll(() => rows(board)).toEqual(level);
  await demo.break("revoke");
  await leader.award(cubs, { 603: 1 });
  await expect(board.getByRole("status")).toContainText("A leader of Cubs must sign in again. Scores from");
  await expect.poll(() => rows(board)).toEqual(redAhead("1 •"));
});

test("opens what version 1 stored, and shrugs off what is damaged", async ({ board, wifi }) => {
  const store = (text: string) => board.evaluate((text) => localStorage.setItem("patrolsync-board", text), text);
  await board.waitForFunction(() => navigator.serviceWorker.controller);
  wifi.cut();
  await store(`{"version": 1, "token": "not-a-real-token", "snapshot": {"asOf": 1767882600000, "scores": {"section": {"id": 1, "name": "Scouts"},
    "patrols": [{"id": "501", "name": "Dŵr", "score": 32, "pendingDelta": 5, "hasPending": true}], "settings": {"patrolColors": {}}}}}`);
  await board.reload();
  await expect.poll(() => rows(board)).toEqual(["1 Dŵr 37 •"]);

  await store(`{"version": 1, "tok`);
  await board.reload();
  await expect(board.getByRole("heading", { name: "Cannot reach the server" })).toBeVisible();
  wifi.mend();
  await expect(board.getByText("Pair this scoreboard")).toBeVisible();
});

test("markup in a name stays text", async ({ board, leader }) => {
  const names = ["<img src=x onerror=alert(1)>", "<script>alert(1)</script>"];
  for (const name of names) await leader.addTeam(name);
  await leader.pair(board, gameTeams);
  await expect.poll(() => rows(board)).toEqual(names.map((name) => `1 ${name} 0`));
  await expect(board.locator("main img, main script")).toHaveCount(0);
});

test("rows slide to their places, unless less motion is asked for", async ({ board, leader }) => {
  await leader.pair(board, cubs);
  await expect.poll(() => rows(board)).toEqual(level);
  const count = () => document.addEventListener("transitionrun", (event) => event.propertyName === "transform" && document.body.classList.add("slid"));
  await board.evaluate(count);
  await board.emulateMedia({ reducedMotion: "reduce" });
  await leader.award(cubs, { 603: 1 });
  await expect.poll(() => rows(board)).toEqual(redAhead("1"));
  await expect(board.locator("body.slid")).toHaveCount(0);

  await board.emulateMedia({ reducedMotion: "no-preference" });
  await leader.award(cubs, { 602: 2 });
  await expect(board.locator("body.slid")).toHaveCount(1);
});

test("asks for a wake lock each time that it is shown", async ({ board }) => {
  await board.addInitScript(() => {
    const request = navigator.wakeLock.request.bind(navigator.wakeLock);
    navigator.wakeLock.request = (type) => {
      document.title += " lock";
      return request(type);
    };
  });
  await board.reload();
  await expect(board).toHaveTitle("Scoreboard lock");
  await board.evaluate(() => document.dispatchEvent(new Event("visibilitychange")));
  await expect(board).toHaveTitle("Scoreboard lock lock");
});
