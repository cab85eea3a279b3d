// Each tap is sent at once, and the server holds a burst of them back from OSM.
import { expect, ids } from "../demo.ts";
import { gate, history, submitURL, writes } from "./phone.ts";
import { test } from "./replicas.ts";

test.describe("on two replicas", () => {
  // The phone's clock stands still, and with this the burst outlasts the test on any machine.
  test.use({ settings: { SYNC_BURST_PAUSE: "1m", SYNC_INTERACTIVE_WAIT: "1m" } });
  test.beforeEach(({ page }) => page.clock.install());

  test("a board shows each tap before OSM has it, and a burst is one write and one line", async ({ hall: { phone, leader, shown }, page, demo }) => {
    await phone.pause();
    for (const [name, patrol, total] of [["+5 Eagles", "Eagles", "5"], ["+1 Eagles", "Eagles", "6"], ["+5 Foxes", "Foxes", "5"], ["Undo", "Foxes", "0"], ["+5 Eagles", "Eagles", "11"]] as const) {
      await phone.tap(name);
      await expect(shown(patrol)).toHaveText(total);
    }
    expect(await demo.totals()).toEqual({});

    await page.clock.resume();
    // A reset ends the burst.
    await leader("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn", reset: true });
    const taps = (await history(leader)).filter(({ burst }) => burst);
    expect(taps.map(({ points, status }) => `${points} ${status}`)).toEqual(["5 applied", "5 discarded", "1 applied", "5 applied"]);
    expect(new Set(taps.flatMap(({ appliedAt }) => appliedAt ?? [])).size, "writes").toBe(1);
    await phone.open("History");
    await expect(page.locator(".award")).toHaveText([/^−11Eagles Reset/, /^\+11Eagles.*In OSM · 0 → 11$/, /^\+5Foxes.*Taken back before it reached OSM/]);
  });
});

test("taps that outrun the connection share a request, and their line is undone as one", async ({ phone, page, demo }) => {
  const [answered, answer] = gate();
  await page.route(submitURL, writes((route) => answered.then(() => route.continue())));
  await phone.pause();
  await phone.tap("+5 Eagles");
  await expect.poll(() => phone.sent).toHaveLength(1);
  await phone.tap("+5 Eagles", "+1 Foxes", "+1 Eagles", "+5 Hawks", "Undo");
  await expect(page.getByText(/^Undone: Hawks/)).toBeVisible();
  await phone.open("History");
  await expect(page.locator(".award")).toHaveText([/^\+11Eagles.*On this phone/, /^\+1Foxes.*On this phone/]);
  answer();
  await page.clock.resume();
  await expect(page.locator(".award", { hasText: "Eagles" })).toHaveText([/^\+11.*In OSM · 0 → 11/]);
  expect(phone.sent).toHaveLength(2);

  await phone.tap("Undo +11 Eagles");
  await expect(page.locator(".award", { hasText: "Eagles" })).toHaveText([/^−11Eagles Undo of \+11.*In OSM · 11 → 0/, /^\+11.*Undone$/]);
  expect(await demo.totals()).toEqual({ Foxes: 1 });
});

test("with no signal, a tap that is undone leaves no trace", async ({ phone, context, demo }) => {
  await context.setOffline(true);
  await expect(phone.status).toContainText("Offline");
  await phone.tap("+5 Eagles", "Undo", "+1 Foxes");
  await expect(phone.status).toContainText("1 award waiting");
  await context.setOffline(false);
  await phone.endsAt(demo, { Foxes: 1 });
  expect(await history(await demo.leader())).toHaveLength(1);
});
