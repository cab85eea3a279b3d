// The chart and the export show only totals that the ledger had.
import type { Page } from "@playwright/test";
import { expect, ids, type Leader } from "../demo.ts";
import { inspect } from "./inspect.ts";
import { daysAgo, exported, history, makeConflict, submit, test } from "./phone.ts";

const give = (leader: Leader, days: number, patrolId: string, ...points: number[]): Promise<unknown> =>
  leader("POST", `/sections/${ids.scouts}/scores`, { updates: points.map((each) => ({ patrolId, points: each, note: "Tents" })) }, { "X-Award-Age": String(days * 86_400) });

async function chooseDays(page: Page, from: number, to: number): Promise<void> {
  await page.getByLabel("Period").selectOption("Dates…");
  await page.getByLabel("From").fill(daysAgo(from));
  await page.getByLabel("To", { exact: true }).fill(daysAgo(to));
}

/** Returns an export's rows by their headings. No cell that a test reads has a comma before it. */
function rowsOf(file: string): Record<string, string | undefined>[] {
  const [headings = [], ...rows] = file.trim().split("\r\n").map((row) => row.split(","));
  return rows.map((row) => Object.fromEntries(headings.map((heading, i) => [heading, row[i]])));
}

test.use({ viewport: { width: 360, height: 740 } });

test("a past period has every patrol and every award, with one that arrived late, and is kept across Standings", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await give(leader, 300, ids.eagles, 6);
  await give(leader, 300, ids.owls, 12);
  await give(leader, 25, ids.eagles, 30);
  await give(leader, 24, ids.foxes, ...Array<number>(100).fill(1));
  await give(leader, 22, ids.foxes, -90);
  await give(leader, 1, ids.eagles, 105);
  await give(leader, 20, ids.eagles, 5);
  await phone.open("History");
  await chooseDays(page, 27, 19);
  const legend = ["Eagles41", "Owls12", "Foxes10", "Hawks0", "Otters0", "Wolves0"];
  await expect(page.locator(".legend li")).toHaveText(legend);
  await expect(page.locator(".axis g text")).toHaveText(["0", "50", "100"]);
  await expect(page.locator(".axis > text")).toHaveText([/20\d\d/, /20\d\d/]);
  const starts = await page.locator(".chart .trace").evaluateAll((paths) => paths.map((path) => Number(/ ([\d.]+)/.exec(path.getAttribute("d") ?? "")?.[1])).sort((a, b) => a - b));
  for (const [i, y] of starts.slice(1).entries()) expect(y - Number(starts[i]), "level patrols have lines of their own").toBeGreaterThan(2.25);
  await inspect(page, "chart-period");

  await phone.open("Standings");
  await phone.open("History");
  await expect(page.getByLabel("From")).toHaveValue(daysAgo(27));
  await expect(page.locator(".legend li")).toHaveText(legend);
});

test("“Already counted” after an edit draws no dip, and the export's Points sum to OSM's total", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await makeConflict(demo, leader);
  await phone.open("History");
  await phone.tap("Already counted");
  await expect(page.locator(".award")).toContainText([/5 → 40/]);
  await expect(page.locator(".axis g text")).toHaveText(["0", "20", "40"]);

  const other = await demo.leader(ids.otherLeader);
  await demo.break("down");
  await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.eagles, points: 500, note: "Tents" }] }, { "X-Sync-Mode": "background" });
  await other("POST", `/awards/${String((await history(leader))[0]?.id)}/undo`);
  await demo.mend("down");
  await submit(leader, ids.scouts, [ids.eagles, -20]);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 20 });
  await expect(page.locator(".legend li").first()).toHaveText("Eagles20");
  const rows = rowsOf(await exported(phone));
  expect(rows.reduce((sum, { Points }) => sum + Number(Points), 0)).toBe(20);
  expect(rows).toContainEqual(expect.objectContaining({ Points: "0", "Points given": "500", Reason: "Tents", "Undone by": "Other Leader" }));
});
