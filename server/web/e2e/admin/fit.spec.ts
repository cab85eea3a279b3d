// Long names and five-digit totals on narrow phones. With SCREENSHOTS set to a
// folder, these tests also save a picture of each screen there.
import { expect, ids } from "../demo.ts";
import { illegible, inspectLarge } from "./legible.ts";
import { addTeam, loseRequest, submit, submitURL, test } from "./phone.ts";

const names = ["Team Number One of the Night", "Team Number Two of the Night", "Team Number Three of the Night", "Llanfairpwllgwyngyllgogerychwyrndrobwll", "Pirates", "Blue Team"];
const phones = [
  { width: 320, height: 568, top: 0, bottom: 0 },
  { width: 360, height: 640, top: 0, bottom: 0 },
  { width: 390, height: 844, top: 47, bottom: 34 },
];

test("every screen fits at 320, 360 and 390 px, and with large text", async ({ phone, page, context, demo }) => {
  const devtools = await context.newCDPSession(page);
  async function inspect(name: string, more?: () => Promise<void>): Promise<void> {
    for (const { width, height, top, bottom } of phones) {
      await page.setViewportSize({ width, height });
      await devtools.send("Emulation.setSafeAreaInsetsOverride", { insets: { top, bottom } });
      await more?.();
      expect.soft(await illegible(page), `${name} at ${width} px`).toEqual([]);
      if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/${name}-${width}.png` });
    }
    await devtools.send("Emulation.setSafeAreaInsetsOverride", { insets: { top: 0, bottom: 0 } });
    await inspectLarge(page, `long-${name}`);
  }

  const leader = await demo.leader();
  for (const [i, name] of names.entries()) {
    const team = await addTeam(leader, name, ["red", "red", "green", "yellow", "orange", "blue"][i]);
    await submit(leader, 0, ...Array.from({ length: 10 + 2 * i }, (): [string, number] => [team, i === 1 ? -999 : 1000]), [team, i === 1 ? -777 : 234]);
  }
  await demo.setTotal(ids.eagles, 12_345);
  await demo.setTotal(ids.foxes, -10_000);
  await leader("POST", `/sections/${ids.scouts}/refresh`);
  await submit(leader, ids.scouts, ["998", -1000], ["999", 1000]);
  await demo.break("down");
  await submit(leader, ids.scouts, [ids.eagles, 1000], [ids.foxes, -1000]);
  await expect(page.getByRole("listitem", { name: "Foxes" })).toContainText("−1000 on server");
  await page.route(submitURL, loseRequest);
  await page.clock.setFixedTime(Date.now());
  await phone.tap("+5 Eagles");
  await expect(page.getByRole("listitem", { name: "Eagles" })).toContainText("+1005 waiting");
  await inspect("points", () => expect.soft(page.getByRole("listitem", { name: "Wolves" })).toBeInViewport({ ratio: 0.99, timeout: 3000 }));
  await phone.press(phone.status);
  await inspect("status");
  await phone.tap("Close");
  await phone.open("Check 2");
  await expect(phone.button("Try all again")).toBeVisible();
  await inspect("check");
  await phone.open("History");
  await page.getByLabel("Period").selectOption("Dates…");
  await inspect("period", () => page.getByLabel("From").scrollIntoViewIfNeeded());
  await phone.open("Standings");
  await phone.tap("End the term…");
  await phone.press(page.getByLabel("Take every total to 0"));
  await phone.tap("Save and reset");
  await inspect("end-of-term");
  await phone.tap("Close");

  await leader("PUT", "/sections/0/settings", { quickPoints: [-1000, 250, 5] });
  await phone.choose("Game teams");
  await phone.open("Points");
  await phone.tap(`+5 ${String(names[3])}`);
  await expect(phone.button("Undo")).toHaveAccessibleDescription(/Llanfair/);
  await inspect("teams");
  await phone.tap("Other amount or reason…", "Choose all");
  await inspect("award");
  await phone.tap("Inspection: points for each patrol…", "Minus for Pirates");
  await page.getByRole("textbox", { name: "Pirates" }).fill("1000");
  await inspect("inspection");
  await phone.tap("Close");
  await phone.open("History");
  await expect(page.locator(".legend span")).toHaveCount(6);
  expect((await page.locator(".legend span").allTextContents()).sort()).toEqual([...names].sort());
  const looks = await page.locator(".legend path").evaluateAll((paths) => paths.map((path) => getComputedStyle(path)).map(({ stroke, strokeDasharray }) => stroke + strokeDasharray));
  expect(new Set(looks).size).toBe(6);
  await inspect("chart");
  await inspect("history", () => page.locator(".award").nth(4).scrollIntoViewIfNeeded());
  await phone.open("Settings");
  await expect(phone.button("Add a team")).toBeVisible();
  await inspect("settings");
});
