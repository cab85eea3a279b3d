import type { Locator, Page } from "@playwright/test";
import type { Pass } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { dump } from "./database.ts";
import { history, test } from "./phone.ts";

const openForm = ["Other amount or reason…", "Inspection: points for each patrol…"];
const box = (page: Page, name: string): Locator => page.getByRole("textbox", { name, exact: true });
const offered = (page: Page): Locator => page.getByRole("group", { name: "Recently given" }).getByRole("button");

test("six different amounts take ten interactions with no signal, and are one submission", async ({ phone, page, context, demo }) => {
  const totals = { Eagles: 10, Foxes: 8, Hawks: 7, Otters: -2, Owls: 9, Wolves: 12 };
  await context.setOffline(true);
  // The page counts them: each press of a button, and each box that is typed in.
  const interactions = await page.evaluateHandle(() => {
    const seen = new Set<unknown>();
    addEventListener("click", (event) => seen.add(event));
    addEventListener("input", (event) => seen.add(event.target));
    return seen;
  });
  await phone.tap(...openForm);
  // Only the keys of a number pad are used. Its Next key goes from box to box.
  for (const [name, points] of Object.entries(totals)) {
    await expect(box(page, name)).toBeFocused();
    await page.keyboard.type(`${Math.abs(points)}\n`);
  }
  await phone.tap("Minus for Otters", "Award to 6 patrols");
  expect(await interactions.evaluate((seen) => seen.size)).toBe(10);
  await expect(phone.total("Otters")).toHaveText("−2");

  await context.setOffline(false);
  await phone.endsAt(demo, totals);
  expect(new Set(phone.sent.map(({ key }) => key)).size).toBe(1);
  expect((await history(await demo.leader())).map(({ note }) => note)).toEqual(Array(6).fill("Inspection"));
});

test("a wrong box stops the whole form, an empty one gets nothing, and one Undo takes it all back", async ({ phone, page, demo }) => {
  const { url = "" } = (await (await (await demo.leader())("POST", `/sections/${ids.scouts}/passes`, { name: "Sam", hours: 1, limit: 12 })).json()) as Pass;
  await page.goto(url);
  await phone.tap("Join on this phone", ...openForm);
  await box(page, "Eagles").fill(" 12 ");
  for (const [text, problem] of Object.entries({ "-13": "at most 12 points", "2.5": "a whole number", "1 0": "a whole number", "1,0": "a whole number", "1.000": "a whole number", "1 000": "at most 12", "1,000": "at most 12" })) {
    await box(page, "Owls").fill(text);
    await expect(box(page, "Owls")).toHaveAccessibleDescription(new RegExp(problem));
    await expect(phone.button("Check the points for Owls")).toBeDisabled();
  }
  for (const [name, text] of Object.entries({ Foxes: "+ 3.0", Hawks: "４,", Owls: "−3" })) await box(page, name).fill(text);
  await page.clock.setFixedTime(Date.now());
  await phone.tap("Award to 4 patrols");
  await expect(page.locator(".total")).toHaveText(["12", "3", "4", "0", "−3", "0"]);
  await expect(phone.button("Undo")).toHaveAccessibleDescription("Points to 4 patrols");
  await phone.tap("Undo");
  await expect(page.locator(".total")).toHaveText(Array<string>(6).fill("0"));
  await expect(phone.status).toContainText("All sent");
  await expect.poll(() => demo.totals()).toEqual({});
});

test("a half-filled form outlasts closing and a reload, for its own leader and evening", async ({ phone, page, demo }) => {
  const foxes = box(page, "Foxes");
  async function type(text: string): Promise<void> {
    await foxes.fill(text);
    await expect.poll(async () => JSON.stringify(await dump(page))).toContain(`"text":"${text}"`);
    await page.keyboard.press("Escape");
  }
  await phone.tap(...openForm, "Minus for Foxes");
  await type("2");
  await page.reload();
  await phone.tap(...openForm);
  await box(page, "Owls").fill("9");
  await phone.award("Award to 2 patrols");
  await phone.endsAt(demo, { Foxes: -2, Owls: 9 });
  await phone.tap(...openForm);
  await expect(foxes).toHaveValue("");

  await type("3");
  await demo.signIn(page, ids.otherLeader);
  await expect(page.getByRole("banner")).toContainText("Other Leader");
  await phone.tap(...openForm);
  await expect(foxes).toHaveValue("");

  await type("4");
  await page.clock.setSystemTime(Date.now() + 86_400_000);
  await phone.tap(...openForm);
  await expect(foxes).toHaveValue("");
});

test("recent reasons are offered to whoever gave them, and to nobody else on that phone", async ({ phone, page, context, demo }) => {
  async function give(reason: string): Promise<void> {
    await phone.press(page.getByRole("button", { name: /^Eagles/ }));
    await page.getByLabel("Reason").fill(reason);
    await phone.award("Award +10 to Eagles");
  }
  await give("knots");
  await give("Uniform");
  await phone.endsAt(demo, { Eagles: 20 });
  await page.reload();
  await expect(phone.total("Eagles")).toBeVisible();
  await context.setOffline(true);
  await give(" Knots ");
  await phone.press(page.getByRole("button", { name: /^Owls/ }));
  await expect(offered(page)).toHaveText(["Knots", "Uniform"]);
  await phone.award("Uniform", "Award +10 to Owls");
  await context.setOffline(false);
  await phone.endsAt(demo, { Eagles: 30, Owls: 10 });
  expect((await history(await demo.leader()))[0]).toMatchObject({ patrolId: ids.owls, note: "Uniform" });

  await demo.signIn(page, ids.otherLeader);
  await expect(page.getByRole("banner")).toContainText("Other Leader");
  await phone.tap("Other amount or reason…");
  await expect(page.getByLabel("Reason")).toBeVisible();
  await expect(offered(page)).toHaveCount(0);
});

test("a section's quick buttons reach its other leaders, and its helpers within their limit", async ({ phone, otherPhone, page, demo }) => {
  await phone.open("Settings");
  await phone.tap("Change the quick buttons");
  await box(page, "Left").fill("20");
  await box(page, "Middle").fill("10");
  await box(page, "Big button").fill("10");
  await phone.tap("Save");
  await expect(page.getByRole("alert")).toContainText("three different amounts");
  await box(page, "Middle").fill("2");
  await phone.tap("Save");

  const buttons = otherPhone.page.getByRole("listitem", { name: "Eagles" }).locator(".give");
  await expect(buttons).toHaveText(["−20", "+2", "+10"]);
  await otherPhone.award("+10 Eagles");
  await otherPhone.endsAt(demo, { Eagles: 10 });
  const { url = "" } = (await (await (await demo.leader())("POST", `/sections/${ids.scouts}/passes`, { name: "Sam", hours: 1, limit: 12 })).json()) as Pass;
  await otherPhone.page.goto(url);
  await otherPhone.tap("Join on this phone");
  await expect(buttons).toHaveText(["+2", "+10"]);

  await phone.choose("Cubs");
  await phone.open("Points");
  await expect(page.getByRole("listitem", { name: "Red Six" }).locator(".give")).toHaveText(["−1", "+1", "+5"]);
});
