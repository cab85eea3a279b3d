import { expect } from "@playwright/test";
import { Phone } from "../admin/phone.ts";
import { rows, scouts, test } from "./hall.ts";

test.use({ pastYear: true });

test("a board reveals a year that is over", async ({ board, leader, demo, browser }) => {
  await board.emulateMedia({ reducedMotion: "reduce" });
  await leader.call("PATCH", `/sections/${scouts}/standings/past-${scouts}`, { name: "The Founder’s Shield for Patrol of the Year, 2025 to 2026" });
  await leader.pair(board, scouts);
  const phones = await browser.newContext({ viewport: { width: 360, height: 640 }, serviceWorkers: "block" });
  await phones.clock.install();
  const phone = new Phone(await phones.newPage());
  await demo.signIn(phone.page);
  await phone.choose("Scouts");
  await phone.open("History");
  await phone.open("Standings");
  await phone.press(phone.button("Reveal…").first());
  await phone.tap("Get the boards ready");
  await expect(phone.page.getByText("The reveal is of The Founder’s Shield")).toBeVisible();
  await expect(board.getByRole("heading", { name: "Scouts: The Founder’s Shield" })).toBeVisible();

  await phone.tap("Reveal last place", "Hide them again", "Reveal last place");
  await expect.poll(() => rows(board)).toEqual(["6 Wolves 374"]);
  await phone.tap("Reveal 5th place", "Reveal 4th place", "Reveal 3rd place", "Reveal 2nd place", "Reveal the winner");
  await expect(board.getByRole("heading", { name: "Winner: Eagles!" })).toBeVisible();
  if (process.env.SCREENSHOTS) await board.screenshot({ path: `${process.env.SCREENSHOTS}/board-year.png` });
  await phone.tap("Back to live scores");
  await expect.poll(() => rows(board)).toContain("1 Wolves 0");
  await phones.close();
});
