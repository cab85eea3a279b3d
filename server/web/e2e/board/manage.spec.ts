// The leaders' app's Boards screen.
import type { APIRequestContext, Page } from "@playwright/test";
import { inspect } from "../admin/inspect.ts";
import { gate, test } from "../admin/phone.ts";
import { expect, ids, type Leader } from "../demo.ts";

const listURL = "**/api/admin/scoreboards";
const boardURL = "**/api/admin/scoreboards/*";
const timerURL = "**/api/admin/scoreboards/*/timer";

interface Board {
  id: string;
  name: string;
  invitation: string;
  schedule: object[];
  timer: { state: string; remaining: number };
}

async function askCode(request: APIRequestContext): Promise<{ user_code: string; device_code: string }> {
  return (await request.post("/device/authorize", { form: { client_id: "test" } })).json() as Promise<{ user_code: string; device_code: string }>;
}

/** Pairs a board by the API, and returns its path there. */
async function pair(request: APIRequestContext, leader: Leader, sectionId: number, name = "Hall"): Promise<string> {
  const { user_code: userCode, device_code } = await askCode(request);
  const { id } = (await (await leader("POST", "/scoreboards", { userCode, sectionId, name })).json()) as Board;
  await request.post("/device/token", { form: { grant_type: "urn:ietf:params:oauth:grant-type:device_code", device_code } });
  return `/scoreboards/${id}`;
}

const boardsOf = async (leader: Leader): Promise<Board[]> => ((await (await leader("GET", "/scoreboards")).json()) as { scoreboards: Board[] }).scoreboards;

/** Lets the next change reach the server, and loses its reply. */
async function loseNextReply(page: Page, url: string): Promise<void> {
  let lost = false;
  await page.route(url, async (route) => {
    if (lost || route.request().method() === "GET") return route.fallback();
    lost = true;
    await route.fetch();
    await route.abort();
  });
}

const night = (day: string, sectionId: number) => ({ day, start: "18:30", end: "20:00", sectionId });

test("a board is paired, scheduled and unpaired, though each first reply is lost", async ({ phone, page, request, demo }) => {
  const sheet = page.getByRole("dialog");
  const twice = async (url: string, ...buttons: string[]): Promise<void> => {
    await loseNextReply(page, url);
    await phone.tap(...buttons);
    await expect(sheet.getByRole("alert")).toContainText("connection");
    await phone.tap(...buttons);
    await expect(sheet).toBeHidden();
  };
  await phone.open("Boards");
  await phone.tap("Pair a board");
  await page.getByLabel("Code on the board").fill("bbbb bbbb");
  await phone.tap("Pair");
  await expect(page.getByLabel("Code on the board")).toHaveAccessibleDescription(/^No board is waiting with that code/);
  await page.getByLabel("Code on the board").fill((await askCode(request)).user_code.toLowerCase());
  await twice(listURL, "Pair");
  await expect(page.getByRole("region", { name: "Scoreboard" })).toContainText("Waiting for the board to connect");

  await phone.tap("Edit Scoreboard", "Add a meeting night");
  await page.getByLabel("Name").fill("Main hall");
  await sheet.getByRole("group", { name: "Monday" }).getByLabel("Section").selectOption({ label: "Cubs" });
  await twice(boardURL, "Save");
  await expect(page.getByRole("region", { name: "Main hall" })).toContainText("Monday 18:30–20:00: Cubs");
  expect((await boardsOf(await demo.leader())).map(({ schedule }) => schedule)).toEqual([[night("mon", ids.cubs)]]);

  await phone.tap("Edit Main hall", "Unpair", "Yes, unpair");
  await expect(page.getByText("No boards yet")).toBeVisible();
});

test("a save keeps another leader's night, and says what it would have replaced", async ({ phone, page, request, demo }) => {
  // Neither night is today, when it could change what the board shows.
  const [first, second] = new Date().getDay() < 3 ? (["Thursday", "Friday"] as const) : (["Monday", "Tuesday"] as const);
  const other = await demo.leader(ids.otherLeader);
  const path = await pair(request, other, ids.scouts);
  await other("PATCH", path, { sectionId: 0 });
  await phone.open("Boards");
  await phone.tap("Edit Hall", "Add a meeting night");
  await expect(page.getByLabel("At other times").locator("option:checked")).toHaveText("Other Leader’s game teams");
  await page.getByLabel("Name").fill("Den");
  await page.getByRole("combobox", { name: "Day" }).selectOption(first);
  await other("PATCH", path, { name: "Hut", addNights: [night(first.slice(0, 3).toLowerCase(), ids.scouts)] });

  await phone.tap("Save");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("it is called Hut and shows Other Leader’s game teams");
  await expect(page.getByRole("group", { name: first }), "the form gains their night").toHaveCount(2);
  const mine = page.getByRole("group", { name: first }).last();
  await mine.getByLabel("From").fill("19:00");
  await phone.tap("Save");
  await expect(mine.getByRole("alert")).toHaveText(`${first} 19:00–20:00 overlaps ${first} 18:30–20:00, which is for Scouts. Choose another time.`);
  await mine.getByRole("combobox", { name: "Day" }).selectOption(second);
  await phone.tap("Save");
  const card = page.getByRole("region", { name: "Den" });
  await expect(card).toContainText(`${first} 18:30–20:00: Scouts${second} 19:00–20:00: Scouts`);
  await expect(card).toContainText("shows Other Leader’s game teams");

  await phone.tap("Show now…");
  await page.getByLabel("In place of").selectOption("Game teams");
  await phone.tap("Show");
  await expect(card).toContainText("shows your game teams until");
  await phone.tap("Back to normal");
  await expect(card).not.toContainText("your game teams");
});

test("a section joins by invitation, and is taken off again", async ({ phone, page, request, demo }) => {
  const path = await pair(request, await demo.leader(), ids.cubs);
  await phone.open("Boards");
  await phone.tap("Share", "Make an invitation");
  const code = await page.locator(".invitation").innerText();

  await demo.signIn(page, ids.otherLeader);
  await phone.open("Boards");
  await phone.tap("Join a shared board");
  await page.getByLabel("Invitation code").fill(code);
  await phone.tap("Join", "Edit Hall", "Add a meeting night");
  await expect(page.getByLabel("Name")).toHaveCount(0);
  await phone.tap("Save");
  await expect(page.getByRole("region", { name: "Hall" })).toContainText("Monday 18:30–20:00: Scouts");
  await (await demo.leader())("PATCH", path, { removeGuest: ids.scouts });
  await expect(page.getByText("No boards yet")).toBeVisible();
});

test("the timer takes minutes and seconds, keeps a slow link's commands in order, and can be reset at 0:00", async ({ phone, page, request, demo }) => {
  const leader = await demo.leader();
  await pair(request, leader, ids.scouts);
  const timer = async () => (await boardsOf(leader))[0]?.timer;
  await phone.open("Boards");
  await page.getByLabel("Minutes").fill("1.30");
  await expect(page.getByRole("alert")).toContainText("30 in Seconds");
  await page.getByLabel("Minutes").fill("90");
  await page.getByLabel("Seconds").fill("59");
  await phone.tap("Start");
  await expect(page.getByRole("timer")).toHaveText(/^1:30:\d\d$/);

  const [held, release] = gate();
  await page.route(timerURL, (route) => held.then(() => route.fallback()));
  await phone.tap("Pause", "Reset");
  await expect(phone.button("Pause")).toHaveAttribute("aria-busy", "true");
  release();
  await expect.poll(timer).toEqual({ state: "idle", remaining: 0 });

  await phone.tap("2 min");
  await expect(page.getByLabel("Minutes")).toHaveValue("2");
  await page.getByLabel("Minutes").fill("");
  await page.getByLabel("Seconds").fill("1");
  await phone.tap("Start");
  await expect(page.getByRole("timer")).toHaveText("0:00");
  await phone.tap("Reset");
  await expect(page.getByRole("timer")).toBeHidden();
  await expect.poll(timer).toEqual({ state: "idle", remaining: 0 });
});

test("the longest timer can be read with large text", async ({ phone, page, request, demo }) => {
  const leader = await demo.leader();
  await leader("POST", `${await pair(request, leader, ids.scouts)}/timer`, { command: "start", duration: 86_400 });
  await phone.open("Boards");
  await phone.tap("Pause");
  await expect(page.getByRole("timer")).toContainText("Paused");
  await inspect(page, "boards-timer");
});

test("the timer is right after late replies, and after a reload with no signal", async ({ phone, page, context, request, demo }) => {
  const leader = await demo.leader();
  const path = await pair(request, leader, ids.scouts);
  const error = async (): Promise<number> => {
    const [minutes, seconds] = (await page.getByRole("timer").innerText()).split(":");
    return Math.abs(60 * Number(minutes) + Number(seconds) - Number((await boardsOf(leader))[0]?.timer.remaining));
  };
  await page.route(listURL, async (route) => {
    const response = await route.fetch();
    await new Promise((resolve) => setTimeout(resolve, 4000));
    await route.fulfill({ response });
  });
  await leader("POST", `${path}/timer`, { command: "start", duration: 600 });
  await phone.open("Boards");
  await expect.poll(error).toBeLessThanOrEqual(1);

  await page.unrouteAll({ behavior: "wait" });
  await leader("PATCH", path, { name: "Den" });
  await expect(page.getByRole("region", { name: "Den" })).toBeVisible();
  await phone.installed();
  await context.setOffline(true);
  await page.reload();
  await expect.poll(error).toBeLessThanOrEqual(1);
});

test("the card follows a switch that nothing announces", async ({ phone, page, request, demo }) => {
  await pair(request, await demo.leader(), ids.scouts);
  // A real night begins on a whole minute, which is too long to wait for.
  const switchAt = Date.now() + 5000;
  await page.route(listURL, async (route) => {
    const json = (await (await route.fetch()).json()) as { scoreboards: object[] };
    const change = Date.now() < switchAt ? { until: new Date(switchAt).toISOString() } : { current: { name: "Cubs" } };
    await route.fulfill({ json: { ...json, scoreboards: json.scoreboards.map((board) => ({ ...board, ...change })) } });
  });
  await phone.open("Boards");
  await expect(page.getByRole("region", { name: "Hall" })).toContainText("shows Cubs", { timeout: 20_000 });
});

test("/device takes a double tap and a reload, and leads back to awarding", async ({ phone, page, request, demo }) => {
  await page.goto(`/device?user_code=${(await askCode(request)).user_code}`);
  await page.getByLabel("Scouts").check();
  await page.route("**/device", async (route) => {
    const response = await route.fetch();
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await route.fulfill({ response }).catch(() => undefined); // The second tap abandons the first request.
  });
  await phone.button("Approve").dblclick({ delay: 100 });
  await expect(page.getByRole("heading")).toHaveText("The board is paired");
  await page.reload();
  await expect(page.getByRole("heading")).toHaveText("The board is paired");
  expect(await boardsOf(await demo.leader())).toHaveLength(1);
  await phone.open("Back to awarding");
  await expect(phone.total("Eagles")).toBeVisible();
});

test.describe("with a 12-hour clock", () => {
  test.use({ locale: "en-US" });

  test("the screen and its sheets fit narrow phones", async ({ phone, page, request, demo }, info) => {
    const [leader, other] = [await demo.leader(), await demo.leader(ids.otherLeader)];
    const name = "The big screen at the back of St Bartholomew’s church hall";
    const path = await pair(request, other, ids.scouts, name);
    const { invitation: code } = (await (await other("PATCH", path, { invite: true, addNights: [night("thu", 0)] })).json()) as Board;
    await leader("POST", "/scoreboards/join", { code, sectionId: ids.cubs });
    await leader("PATCH", path, { invite: true, showNow: 0, addNights: [{ ...night("wed", ids.cubs), start: "10:30", end: "22:45" }] });
    await leader("POST", `${path}/timer`, { command: "start", duration: 86_400 });
    await leader("POST", `${path}/timer`, { command: "pause" });
    await pair(request, leader, ids.cubs, "Den");
    await phone.open("Boards");

    const fits = async (screen: string): Promise<void> => {
      for (const width of [320, 360, 390]) {
        await page.setViewportSize({ width, height: 844 });
        const spilling = await page.locator("main *, dialog *").evaluateAll((all) => all.filter((part) => part.getBoundingClientRect().right > innerWidth).map((part) => part.outerHTML));
        expect(spilling).toEqual([]);
        await page.screenshot({ path: info.outputPath(`boards-${screen}-${width}.png`) });
      }
      await page.setViewportSize({ width: 320, height: 844 });
    };
    await expect(page.getByRole("timer")).toContainText("Paused");
    await fits("list");
    expect((await page.getByRole("timer").boundingBox())?.height, "the countdown is on one line").toBeLessThan(60);
    for (const [screen, button] of Object.entries({ edit: `Edit ${name}`, share: "Share", now: "Show now…", join: "Join a shared board" })) {
      await phone.button(button).first().click();
      await fits(screen);
      for (const time of await page.locator("input[type=time]").all()) {
        const needed = await time.evaluate((input) => {
          const unbounded = document.body.appendChild(Object.assign(input.cloneNode() as HTMLElement, { style: "position: fixed; width: auto; padding: 0 0.375rem" }));
          const width = unbounded.offsetWidth;
          unbounded.remove();
          return width;
        });
        expect((await time.boundingBox())?.width, "there is room for AM or PM").toBeGreaterThanOrEqual(needed);
      }
      await phone.tap("Close");
    }
  });
});

test("a night that another leader has moved is neither removed nor doubled unseen", async ({ phone, page, request, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  const path = await pair(request, other, ids.scouts);
  const move = (from: string, to: string) => other("PATCH", path, { removeNights: [night(from, ids.scouts)], addNights: [night(to, ids.scouts)] });
  const schedule = async () => (await boardsOf(other))[0]?.schedule;
  const sheet = page.getByRole("dialog");
  await move("tue", "wed");
  await phone.open("Boards");
  await phone.tap("Edit Hall");
  await sheet.getByLabel("From").fill("18:00");
  await move("wed", "thu");
  await phone.tap("Save");
  await expect(sheet.getByRole("alert")).toContainText("Another leader has changed or removed Wednesday 18:30–20:00");
  expect(await schedule()).toEqual([night("thu", ids.scouts)]);

  await phone.tap("Remove Thursday");
  await move("thu", "fri");
  await phone.tap("Save");
  await expect(sheet.getByRole("alert")).toContainText("Thursday 18:30–20:00");
  await loseNextReply(page, boardURL);
  await phone.tap("Remove Friday", "Save");
  await expect.poll(schedule).toEqual([]);
  await phone.tap("Save");
  await expect(sheet).toBeHidden();
});

test("a Reset that arrives late leaves alone a timer that was started since", async ({ phone, page, request, demo }) => {
  const leader = await demo.leader();
  const path = await pair(request, leader, ids.scouts);
  await leader("POST", `${path}/timer`, { command: "start", duration: 600 });
  await phone.open("Boards");
  await page.route(timerURL, async (route) => {
    await route.fetch();
    await leader("POST", `${path}/timer`, { command: "start", duration: 900 });
    await route.fallback();
  });
  await phone.tap("Reset");
  await expect(page.getByRole("alert")).toContainText("Another timer has been started");
  expect((await boardsOf(leader))[0]?.timer.state).toBe("running");
});

test("both sides are told what goes when a shared board is unpaired", async ({ phone, otherPhone, page, request, demo }) => {
  const [host, guest] = [await demo.leader(), await demo.leader(ids.otherLeader)];
  const path = await pair(request, host, ids.cubs);
  const { invitation: code } = (await (await host("PATCH", path, { invite: true })).json()) as Board;
  await guest("POST", "/scoreboards/join", { code, sectionId: ids.scouts });
  await guest("PATCH", path, { addNights: [night("wed", ids.scouts)] });
  await otherPhone.open("Boards");
  await expect(otherPhone.page.getByRole("region", { name: "Hall" })).toContainText("Wednesday");
  await phone.open("Boards");
  await phone.tap("Edit Hall", "Unpair");
  await expect(page.getByRole("dialog").getByRole("alert")).toContainText("It is shared with Scouts, who will need a new invitation. These nights will be lost. Wednesday 18:30–20:00: Scouts.");
  await phone.tap("Yes, unpair");

  const news = otherPhone.page.getByText("Hall has been unpaired");
  await expect(news).toContainText("Wednesday 18:30–20:00: Scouts");
  await otherPhone.page.reload();
  await expect(news).toBeVisible();
  await otherPhone.tap("OK");
  await expect(news).toBeHidden();
  await expect(page.getByText("No boards yet")).toBeVisible();
  await expect(page.getByText("has been unpaired")).toBeHidden();
});
