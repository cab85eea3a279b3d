// What makes the board worth watching: emblems, reasons, celebrations and sounds.
import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Page } from "@playwright/test";
import { history, openPhone } from "../admin/phone.ts";
import { ids } from "../demo.ts";
import { rows, scouts, test } from "./hall.ts";

const section = `/sections/${scouts}`;
const row = (page: Page, name: string) => page.getByRole("listitem").filter({ hasText: name });

/** Counts the notes that the page plays, and notes each property that it animates and each celebration that it begins. */
function watch(): void {
  const seen = { notes: 0, animated: new Set<string>(), confetti: 0 };
  Object.assign(window, { seen });
  OscillatorNode.prototype.start = () => {
    seen.notes++;
  };
  OscillatorNode.prototype.stop = () => undefined;
  new MutationObserver((changes) => {
    seen.confetti += changes.flatMap(({ addedNodes }) => [...addedNodes]).filter((node) => node instanceof Element && node.matches(".confetti")).length;
    for (const { effect } of document.getAnimations()) {
      const keys = (effect as KeyframeEffect).getKeyframes().flatMap((frame) => Object.keys(frame));
      for (const key of keys) if (!/offset|easing|composite/i.test(key)) seen.animated.add(key);
    }
  }).observe(document, { subtree: true, childList: true, attributes: true });
}

const seen = (page: Page) =>
  page.evaluate(() => {
    const { notes, animated, confetti } = (window as unknown as { seen: { notes: number; animated: Set<string>; confetti: number } }).seen;
    return { notes, animated: [...animated].sort(), confetti };
  });

test("an emblem and a reason go from Settings to the board, and only the emblem to a parent", async ({ board, leader, demo, browser, wifi }) => {
  await leader.pair(board, scouts);
  const phones = await browser.newContext();
  const phone = await openPhone(await phones.newPage(), demo);
  await phone.open("Settings");
  await phone.tap("Emblem for Foxes: none");
  const field = phone.page.getByLabel("Any one emoji");
  await field.fill("fox");
  await phone.tap("Save");
  await expect(field).toHaveAccessibleDescription(/one emoji/);
  await phone.tap("🦊", "Save");
  await expect(row(board, "Foxes").locator(".emblem")).toHaveText("🦊");
  // Unicode has set this code aside for an emoji, and no font has it.
  await leader.call("PUT", `${section}/settings/emblems/${ids.owls}`, { emblem: "\u{1FFFD}" });
  expect(await board.evaluate(async () => (await document.fonts.load("600 1em Twemoji", "🦊")).length), "a device with no emoji font can fetch one").toBe(1);

  await phone.press(phone.page.getByText("Show reasons on boards"));
  await expect.poll(() => leader.call("GET", `${section}/settings`)).toMatchObject({ showReasons: true });
  const award = (note: string) => leader.call("POST", `${section}/scores`, { updates: [{ patrolId: ids.foxes, points: 10, note }] });
  const reason = board.locator(".reason");
  await award("Sam's <b>knots</b>");
  await expect(reason).toHaveText("+10 Sam's <b>knots</b>");
  await expect(board.locator(".initial")).toHaveText(["E", "H", "O", "O", "W"]);
  expect(await board.evaluate(() => JSON.stringify([localStorage, sessionStorage]))).not.toContain("Sam");

  const parent = await phones.newPage();
  await parent.goto((await leader.call<{ url: string }>("POST", `${section}/links`, { name: "Parents" })).url);
  await expect(row(parent, "Foxes").locator(".emblem")).toHaveText("🦊");
  expect(await parent.content()).not.toContain("Sam");
  await expect(parent.getByRole("button", { name: "Sound" })).toBeHidden();

  const [given] = await history(await demo.leader());
  await leader.call("DELETE", `/awards/${given?.id}/note`);
  await expect(reason).toBeHidden({ timeout: 10_000 });
  await award("Sam's fire");
  await expect(reason).toBeVisible();
  wifi.cut();
  await expect(reason, "a board that could not hear of an undo shows no reason").toBeHidden();
  await phones.close();
});

test("a new leader and a winner are celebrated, with sound only once it is switched on", async ({ board, leader }) => {
  await board.addInitScript(watch);
  await leader.award(scouts, { [ids.owls]: 20 });
  const path = await leader.pair(board, scouts);
  await board.reload();
  await expect(board.getByRole("status")).toBeEmpty();
  await expect.poll(() => rows(board)).toContain("1 Owls 20");
  await leader.award(scouts, { [ids.owls]: 5, [ids.foxes]: 25 });
  await expect.poll(() => rows(board)).toContain("1 Foxes 25");
  expect(await seen(board), "drawing level is not taking the lead").toMatchObject({ notes: 0, confetti: 0 });

  await board.getByRole("button", { name: "Sound" }).click();
  const plays = async (act: () => Promise<unknown>): Promise<void> => {
    const { notes } = await seen(board);
    await act();
    await expect.poll(async () => (await seen(board)).notes).toBeGreaterThan(notes);
  };
  await expect.poll(async () => (await seen(board)).notes).toBeGreaterThan(0);
  const banner = board.getByText("take the lead!");
  await Promise.all([expect(banner).toHaveText("Foxes take the lead!"), plays(() => leader.award(scouts, { [ids.foxes]: 1 }))]);
  await expect(banner).toBeHidden();
  await plays(() => leader.award(scouts, { [ids.foxes]: 1 }));
  await plays(() => leader.call("POST", `${path}/timer`, { command: "start", duration: 2 }));
  await leader.award(scouts, { [ids.foxes]: -10 });
  await expect.poll(() => rows(board)).toContain("1 Owls 25");
  expect((await seen(board)).confetti, "nor is keeping it, or another's penalty").toBe(1);

  await leader.call("PATCH", `${section}/display`, { hidden: true });
  await expect(board.getByText("The scores are hidden")).toBeVisible();
  for (const reveal of [1, 2, 3]) await plays(() => leader.call("PATCH", `${section}/display`, { reveal }));
  await expect.poll(() => seen(board)).toMatchObject({ confetti: 2, animated: ["opacity", "transform"] });
  await expect(board.locator(".confetti")).toHaveCount(0);

  await board.emulateMedia({ reducedMotion: "reduce" });
  await leader.call("PATCH", `${section}/display`, { hidden: false });
  await board.reload();
  await expect(board.getByRole("button", { name: "Sound" })).toHaveAttribute("aria-pressed", "true");
  await expect(board.getByRole("status")).toBeEmpty();
  await Promise.all([expect(banner).toHaveText("Eagles take the lead!"), leader.award(scouts, { [ids.eagles]: 50 })]);
  expect((await seen(board)).animated).toEqual([]);
  expect((await new AxeBuilder({ page: board }).analyze()).violations).toEqual([]);
});
