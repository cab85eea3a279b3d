// The card that says what boards and links show. e2e/board/display.spec.ts follows it to the screens.
import { expect, ids } from "../demo.ts";
import { gate, submit, test, writes } from "./phone.ts";

test("a slow change shows that it is busy, and hiding again after a stray reveal keeps the time chosen", async ({ phone, page, demo }) => {
  await submit(await demo.leader(), ids.scouts, [ids.owls, 4]);
  await phone.open("Boards");
  const [answered, answer] = gate();
  await page.route("**/display", writes((route) => answered.then(() => route.continue())));
  await phone.tap("Tonight’s points");
  await expect.soft(phone.button("Tonight’s points")).toHaveAttribute("aria-busy", "true");
  await expect.soft(phone.button("Totals")).toBeDisabled();
  answer();
  await expect(phone.button("Tonight’s points")).toHaveAttribute("aria-pressed", "true");

  await page.setViewportSize({ width: 320, height: 568 });
  // In less room than this, the length that is chosen is cut off.
  expect((await page.getByLabel("Hide for").boundingBox())?.width).toBeGreaterThan(130);
  await page.getByLabel("Hide for").selectOption("4 weeks");
  await phone.tap("Hide the scores");
  const until = page.getByText("The scores are hidden until");
  const chosen = await until.innerText();
  await phone.tap("Reveal last place", "Hide them again");
  await expect(phone.button("Reveal last place")).toBeVisible();
  await expect(until).toHaveText(chosen);
});

test("a reveal of tonight's points keeps the weeks for which the totals were hidden", async ({ phone, page }) => {
  await phone.open("Boards");
  await page.getByLabel("Hide for").selectOption("4 weeks");
  await phone.tap("Hide the scores");
  const note = page.locator(".display .note");
  const chosen = await note.innerText();
  await phone.tap("Tonight’s points", "Reveal last place");
  await expect(note).toContainText(chosen.replace("The scores are", "The totals then stay"));
  await expect(phone.button("Back to live scores")).toBeHidden();
  await phone.tap("Hide them again");
  await expect(note).toHaveText(chosen);
});

test("a reveal of saved standings can be ended without showing the totals", async ({ phone, page, demo }) => {
  await (await demo.leader())("POST", `/sections/${ids.scouts}/standings`, { name: "Autumn" });
  await phone.open("Boards");
  await page.getByLabel("Hide for").selectOption("4 weeks");
  await phone.tap("Hide the scores");
  const note = page.locator(".display .note");
  const chosen = await note.innerText();
  await phone.open("History");
  await phone.open("Standings");
  await phone.tap("Reveal…", "Get the boards ready", "End this reveal, and keep the scores hidden");
  await expect(page.getByText("The reveal is of")).toBeHidden();
  await expect(note).toHaveText(chosen);
});
