import type { Team } from "../../src/admin/data/types.ts";
import { expect, type Leader } from "../demo.ts";
import { inspect } from "./inspect.ts";
import { addTeam, history, loseReply, loseRequest, submit, submitURL, test } from "./phone.ts";

const teamsOf = async (leader: Leader): Promise<Team[]> => ((await (await leader("GET", "/adhoc/patrols")).json()) as { patrols: Team[] }).patrols;

test("a game starts from the patrols, and its places become their points with no signal", async ({ phone, page, context, demo }) => {
  const leader = await demo.leader();
  const leaders = await addTeam(leader, "Leaders");
  await submit(leader, 0, [await addTeam(leader, " owls"), 99]);
  await phone.choose("Game teams");
  await phone.open("Settings");
  await phone.tap("Start a game between patrols…");
  await page.getByLabel("Patrols of").selectOption("Scouts");
  await expect(page.getByRole("dialog")).toContainText("Every team goes back to 0");
  await inspect(page, "game-start");
  await page.route("**/adhoc/patrols", loseReply, { times: 1 });
  await phone.tap("Start with 6 teams");
  await expect(page.getByRole("alert")).toContainText("The game may not be ready.");
  await phone.tap("Start with 6 teams");
  await expect(phone.total("Wolves")).toHaveText("0");
  const teams = await teamsOf(leader);
  expect(teams.map(({ name, score }) => `${name} ${score}`).join()).toBe("Eagles 0,Foxes 0,Hawks 0,Leaders 0,Otters 0,Owls 0,Wolves 0");
  expect(teams[0]).toMatchObject({ color: "red" });

  const id = (name: string): string => String(teams.find((team) => team.name === name)?.id);
  await leader("PATCH", `/adhoc/patrols/${id("Eagles")}`, { name: "Screaming Eagles" });
  await leader("DELETE", `/adhoc/patrols/${id("Wolves")}`);
  await submit(leader, 0, [leaders, 50], [id("Eagles"), 20], [id("Foxes"), 20], [id("Hawks"), 7], [id("Otters"), -2]);
  await expect(phone.total("Screaming Eagles")).toHaveText("20");
  await context.setOffline(true);
  await phone.open("Give the result to patrols…");
  await page.getByLabel("The winner gets").fill("ten");
  await expect(phone.button("Fill in the form…")).toBeDisabled();
  await page.getByLabel("The winner gets").fill("10");
  await page.getByLabel("Gap between places").fill("3");
  await expect(page.getByRole("list", { name: "Result" }).getByRole("listitem")).toHaveText(["1. Foxes, with 20+10", "1. Eagles, with 20+10", "3. Hawks, with 7+4", "4. Owls, with 0+1", "5. Otters, with −20"]);
  await expect(page.getByText(/^Left out/)).toContainText("Leaders");
  await inspect(page, "game-result");
  await phone.tap("Fill in the form…");
  await page.getByRole("textbox", { name: "Wolves" }).fill("2");
  await phone.tap("Award to 5 patrols");
  await expect(phone.total("Eagles")).toHaveText("10");
  await context.setOffline(false);
  await phone.endsAt(demo, { Eagles: 10, Foxes: 10, Hawks: 4, Owls: 1, Wolves: 2 });
  expect((await history(leader)).map(({ note }) => note)).toEqual(Array(5).fill("Game"));

  await phone.choose("Game teams");
  await phone.open("Give the result to patrols…");
  await expect(page.getByText("counts the game twice")).toBeVisible();
});

test("by score, a patrol gets the sum of the teams that played for it, with what is still on the phone", async ({ phone, page, demo }) => {
  const leader = await demo.leader();
  for (const [name, points] of Object.entries({ "Red Six": 30, "Blue Six": -4, Pirates: 7 })) await submit(leader, 0, [await addTeam(leader, name), points]);
  await phone.choose("Game teams");
  await page.route(submitURL, loseRequest);
  await phone.tap("+5 Pirates");
  await phone.open("Give the result to patrols…");
  await page.getByRole("combobox", { name: "Pirates" }).selectOption("Red Six");
  await phone.tap("By score", "Fill in the form…");
  await expect(page.getByRole("dialog")).toHaveAccessibleName("Points for Cubs");
  await phone.tap("Award to 2 patrols");
  await page.unrouteAll();
  await phone.endsAt(demo, { "Red Six": 42, "Blue Six": -4 });

  await phone.choose("Game teams");
  await phone.open("Settings");
  await phone.tap("Start a game between patrols…");
  await phone.press(page.getByLabel("Delete the other teams"));
  await phone.tap("Start with 3 teams");
  await expect(page.locator(".about")).toHaveText(["Blue Six0", "Green Six0", "Red Six0"]);
});
