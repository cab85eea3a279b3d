// An open form whose subject goes says so, and one that the leader closes does not.
import type { Locator, Page } from "@playwright/test";
import type { Standings } from "../../src/admin/data/types.ts";
import { expect, ids, type Leader } from "../demo.ts";
import { addTeam, history, test } from "./phone.ts";

const standings = `/sections/${ids.scouts}/standings`;
const notice = (page: Page): Locator => page.getByText(/^The form .* has closed/);

async function save(leader: Leader, name: string): Promise<string> {
  return ((await (await leader("POST", standings, { name })).json()) as Standings).id;
}

test("a form says why it has closed when another leader deletes its standings", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  const id = await save(other, "Autumn");
  await phone.open("History");
  await phone.open("Standings");
  await phone.tap("Rename…");
  await page.getByRole("textbox", { name: "Name" }).fill("Winter");
  await other("DELETE", `${standings}/${id}`);
  await expect(notice(page)).toContainText("Rename the standings");
  await expect(page.getByRole("dialog")).toBeHidden();
});

test("a form says why it has closed when another leader removes its reason, and not when this leader does", async ({ phone, page, demo }) => {
  const other = await demo.leader(ids.otherLeader);
  await other("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.eagles, points: 1, note: "Knots" }, { patrolId: ids.owls, points: 2, note: "Tents" }] });
  await phone.open("History");
  await phone.tap("Tents", "Remove the reason");
  await expect(page.getByText("The reason is removed.")).toBeVisible();
  await expect(page.getByRole("dialog")).toBeHidden();
  await phone.tap("Knots", "Close", "Knots");
  await page.keyboard.press("Escape");
  await expect(page.getByRole("dialog")).toBeHidden();
  await phone.tap("Knots");
  await expect(page.getByRole("dialog")).toBeVisible();
  await expect(notice(page)).toBeHidden();
  await other("DELETE", `/awards/${String((await history(other)).find(({ note }) => note)?.id)}/note`);
  await expect(notice(page)).toContainText("Remove this reason?");
});

test("the award form says why it has closed when the last team goes, and does not come back with the next", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  const id = await addTeam(leader, "Pirates");
  await phone.choose("Game teams");
  await phone.tap("Pirates 0", "Award +10 to Pirates");
  await phone.until(() => history(leader, 0)).toHaveLength(1);
  await phone.tap("Pirates 10");
  await expect(page.getByRole("dialog")).toBeVisible();
  await expect(notice(page)).toBeHidden();
  await leader("DELETE", `/adhoc/patrols/${id}`);
  await expect(notice(page)).toContainText("Award points");
  await addTeam(leader, "Vikings");
  await expect(phone.total("Vikings")).toBeVisible();
  await expect(page.getByRole("dialog")).toBeHidden();
});
