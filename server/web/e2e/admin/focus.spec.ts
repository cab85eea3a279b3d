// Someone with a keyboard keeps their place when the control that they pressed goes away.
import { expect, ids } from "../demo.ts";
import { submit, test } from "./phone.ts";

test("the focus stays on an award whose note is blanked, and follows the steps of a reveal", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  await submit(leader, ids.scouts, [ids.owls, 4]);
  await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.hawks, points: 1, note: "Knots" }] });
  await phone.open("History");
  await phone.button("Knots").press("Enter");
  await phone.button("Remove the reason").press("Enter");
  await expect(phone.button("Knots")).toBeHidden();
  await expect.soft(page.locator(".award:focus-within")).toContainText("Hawks");

  await phone.open("Boards");
  await phone.tap("Hide the scores");
  await phone.button("Reveal last place").focus();
  for (const step of ["Reveal last place", "Reveal 2nd place", "Reveal the winner"]) {
    await expect(phone.button(step)).toBeFocused();
    await expect(phone.button(step)).toBeEnabled();
    await page.keyboard.press("Enter");
  }
  // One press too many must not take the winner off the board.
  await expect(page.getByRole("region", { name: "What boards and links show" })).toBeFocused();
  await expect(phone.button("Back to live scores")).toBeVisible();
});
