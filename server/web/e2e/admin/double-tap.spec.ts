// Every button of every screen is tapped twice, and OSM and the server end as
// after one tap. A test fails if it has seen a button that it did not tap.
import type { Pass, Scoreboard, ScoreboardList, Settings, Team } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { dump } from "./database.ts";
import { history, loseRequest, makeConflict, submit, submitURL, writes } from "./phone.ts";
import { test } from "./thumb.ts";

test("Points, its sheets, the dock and the tabs", async ({ thumb, phone, page, demo }) => {
  thumb.scope = "body";
  await thumb.tap("+5 Eagles", "+1 Foxes", "−1 Owls", "Undo");
  await thumb.send();
  await thumb.tap(page.getByRole("button", { name: /^Hawks/ }), "Close", phone.status, "Close", phone.status, "Read OSM again now");
  await thumb.tap(page.getByRole("button", { name: /^Wolves/ }), "Award +10 to Wolves");
  await thumb.tap("Other amount or reason…", "Choose all", "Choose none", page.locator("label", { hasText: "Otters" }), "Take away", "Award −10 to Otters");
  await thumb.send();
  await thumb.tap("Other amount or reason…", "Inspection: points for each patrol…", "Minus for Foxes");
  await page.getByRole("textbox", { name: "Eagles" }).fill("60");
  await page.getByRole("textbox", { name: "Hawks" }).fill("70");
  await expect.poll(async () => JSON.stringify(await dump(page))).toContain('"70"');
  await thumb.tap("Close", "Other amount or reason…", "Inspection: points for each patrol…", "Start again", "Minus for Foxes");
  await page.getByRole("textbox", { name: "Foxes" }).fill("7");
  await page.getByRole("textbox", { name: "Owls" }).fill("4");
  await thumb.tap("Award to 2 patrols");
  await thumb.send();
  await thumb.tap("Other amount or reason…", "Inspection", "Close");
  const totals = { Eagles: 10, Foxes: -5, Owls: 3, Otters: -10, Wolves: 10 };
  await phone.endsAt(demo, totals);

  await page.route(submitURL, writes((route) => route.fulfill({ status: 403, json: { error: "forbidden", message: "Not yours." } })));
  await phone.tap("+5 Hawks");
  await thumb.send();
  await thumb.find(phone.button("Try again"));
  const refusedAgain = page.waitForResponse((reply) => reply.status() === 403);
  await thumb.tap("Try again");
  await refusedAgain;
  await thumb.tap("Dismiss");
  await phone.endsAt(demo, totals);
  expect((await history(await demo.leader())).filter(({ undoes, undoneBy }) => !undoes && !undoneBy)).toHaveLength(9);

  for (const tab of ["History", "Boards", "Settings"]) {
    await thumb.tap(tab);
    await page.goBack();
    await thumb.find(phone.total("Eagles"));
  }
  await thumb.tap("Points");
});

test("History", async ({ thumb, phone, page, demo }) => {
  const leader = await demo.leader();
  await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.hawks, points: 1 }] }, { "X-Award-Age": "864000" });
  await submit(leader, ids.scouts, [ids.eagles, 5], [ids.foxes, 7], [ids.owls, 2]);
  await page.route("**/awards?limit=100*", (route) => route.continue({ url: route.request().url().replace("limit=100", "limit=3") }));
  let downloads = 0;
  page.on("download", () => downloads++);
  await phone.open("History");
  await thumb.tap("Show older awards", "Longer", "Last evening", "Export CSV", "Undo +7 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5, Hawks: 1, Owls: 2 });
  expect(await history(leader)).toHaveLength(5);
  expect(downloads).toBe(1);

  await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.hawks, points: 1, note: "Knots" }] });
  await thumb.tap("Knots", "Remove the reason", "Standings", "End the term…", "Close", "End the term…");
  await page.getByLabel("Name").fill("Half term");
  await thumb.tap("Save the standings", "End the term…", page.locator("label", { hasText: "every total" }), "Save and reset", "Cancel", "Save and reset", "Yes, save and reset");
  await expect.poll(() => demo.totals()).toEqual({});
  expect(await (await leader("GET", `/sections/${ids.scouts}/standings`)).json()).toMatchObject({ standings: [{ reset: true }, { name: "Half term", reset: false }] });

  const ticks = page.locator("dialog label");
  await thumb.tap("Add up the year…", ticks.nth(0), ticks.nth(0), ticks.nth(1), ticks.nth(1));
  await thumb.tap(ticks.filter({ hasText: "By places" }), ticks.filter({ hasText: "By points" }), "Add up and save", "Rename…");
  await page.getByRole("textbox", { name: "Name" }).fill("The cup");
  await thumb.tap("Rename", "Picture…", "Download", "Close");
  expect(downloads).toBe(2);
  expect(await (await leader("GET", `/sections/${ids.scouts}/standings`)).json()).toMatchObject({ standings: [{ name: "The cup" }, { reset: true }, { name: "Half term" }] });
  await thumb.tap("Delete", "Yes, delete");
  expect(await (await leader("GET", `/sections/${ids.scouts}/standings`)).json()).toMatchObject({ standings: [{ reset: true }, { name: "Half term" }] });

  await page.evaluate(() => (window.print = () => void (document.title += " printed")));
  await thumb.tap("Certificate…", ticks.nth(1), page.getByRole("button", { name: /^Print/ }), "Close");
  await expect(page).toHaveTitle("Standings · patrolsync printed");
  await thumb.tap("Reveal…", "Get the boards ready");
});

test("Check", async ({ thumb, phone, page, demo }) => {
  thumb.scope = "main.check";
  const leader = await demo.leader();
  await submit(leader, ids.scouts, ["998", 1], ["999", 5]);
  await makeConflict(demo, leader);
  const answers: unknown[] = [];
  await page.route("**/resolve", (route) => (answers.push(route.request().postDataJSON()), answers.length === 1 ? route.abort() : route.continue()));
  await thumb.tap("Check 3", "Already counted", "Add +5 again", "Try all again");
  const failedAgain = () => expect.poll(async () => (await history(leader)).map(({ status }) => status)).toEqual(["applied", "failed", "failed"]);
  await failedAgain();
  await thumb.tap("Try again");
  await failedAgain();
  await thumb.find(phone.link("Check 2"));
  await thumb.tap("Discard", "Discard", "Back to awarding");
  await thumb.find(phone.total("Eagles"));
  expect(answers).toMatchObject(["counted", "retry", "retry", "discard", "discard"].map((action) => ({ action })));
  expect(await demo.totals()).toEqual({ Eagles: 45 });
});

test("Boards", async ({ thumb, phone, page, request, demo }) => {
  const leader = await demo.leader();
  const boards = async (): Promise<Scoreboard[]> => ((await (await leader("GET", "/scoreboards")).json()) as ScoreboardList).scoreboards;
  const { user_code: code } = (await (await request.post("/device/authorize", { form: { client_id: "test" } })).json()) as { user_code: string };
  await page.context().route("**/board", (route) => route.fulfill({ body: "" }));
  await phone.open("Boards");
  await thumb.tap("Join a shared board", "Close", "Pair a board");
  await page.getByLabel("Code on the board").fill(code);
  await thumb.tap("Pair", "2 min", "Start", "Pause", "Resume");
  expect(await boards()).toMatchObject([{ timer: { state: "running" } }]);

  await thumb.tap("Reset", "Edit Scoreboard", "Add a meeting night", "Add a meeting night", "Remove Monday", page.locator("label", { hasText: "Adapter" }), "Save");
  await thumb.tap("Show now…", "Show");
  expect(await boards()).toMatchObject([{ timer: { state: "idle" }, schedule: [{ day: "tue" }], adapter: true, overridden: true }]);

  await thumb.tap("Back to normal", "Share", "Make an invitation", "Copy", "Withdraw the invitation", "Make an invitation");
  await leader("POST", "/scoreboards/join", { code: (await boards())[0]?.invitation, sectionId: ids.cubs });
  await thumb.tap("Stop sharing", "Cancel", "Stop sharing", "Yes, stop sharing", "Make an invitation", "Close", "Join a shared board");
  await page.getByLabel("Invitation code").fill(String((await boards())[0]?.invitation));
  await page.getByLabel("Your section").selectOption({ label: "Cubs" });
  await thumb.tap("Join");
  expect(await boards()).toMatchObject([{ overridden: false, guests: [{ sectionId: ids.cubs }] }]);

  await thumb.tap("Tonight’s points", "Totals", "Hide the scores", "Reveal last place", "Back to live scores");
  await thumb.tap("Hide the scores", "Reveal last place", "Hide them again", "Show all the scores", "Yes, show all the scores");
  await thumb.tap("Edit Scoreboard", "Unpair", "Yes, unpair", page.getByRole("link", { name: /\/board$/ }));
  expect(await boards()).toEqual([]);
  expect(await demo.totals()).toEqual({});
});

test("Settings, game teams and signing out", async ({ thumb, phone, page, demo }) => {
  thumb.scope = "main:not(.points), main.points .empty";
  const leader = await demo.leader();
  const teams = async (): Promise<Team[]> => ((await (await leader("GET", "/adhoc/patrols")).json()) as { patrols: Team[] }).patrols;
  await phone.open("Settings");
  await thumb.tap("Eagles red", "Close", "Foxes green", page.locator("label", { hasText: "orange" }), "Save", page.locator("label", { hasText: "between terms" }), page.locator("label", { hasText: "Show reasons" }));
  await thumb.tap("Change the quick buttons", "Minus for Left", "Minus for Middle", "Minus for Big button", "Save");
  expect((await (await leader("GET", `/sections/${ids.scouts}/settings`)).json()) as Settings).toMatchObject({ patrolColors: { [ids.foxes]: "orange" }, showBetweenTerms: true, quickPoints: [1, -1, -5] });

  await thumb.tap("Make a pass");
  await page.getByLabel("Name").fill("Sam");
  await thumb.tap("Make the pass", "Copy", "Done", "Make a link", "Make the link", "Done");
  for (const [kind, noun] of [["passes", "pass"], ["links", "link"]] as const) {
    const listed = async (): Promise<unknown> => (await leader("GET", `/sections/${ids.scouts}/${kind}`)).json();
    expect(await listed()).toEqual({ [kind]: [expect.anything()] });
    await thumb.tap(`End the ${noun}`, `Yes, end the ${noun}`);
    expect(await listed()).toEqual({ [kind]: [] });
  }

  await phone.choose("Game teams");
  await phone.open("Points");
  await thumb.tap("Make teams", "Add a team");
  await page.getByLabel("Name").fill("Pirates");
  await thumb.tap("Save");
  await submit(leader, 0, [String((await teams())[0]?.id), 9]);
  await thumb.tap("Reset scores", "Cancel", "Reset scores", "Yes, reset scores", "Pirates red", "Delete");
  expect(await teams()).toMatchObject([{ name: "Pirates", score: 0 }]);
  await thumb.tap("Yes, delete");
  expect(await teams()).toEqual([]);
  await thumb.tap("Start a game between patrols…", "Start with 6 teams", "Give the result to patrols…", "By score", "By place", "Fill in the form…", "Minus for Owls", "Award to 6 patrols");
  expect(await teams()).toHaveLength(6);
  const totals = { Eagles: 6, Foxes: 6, Hawks: 6, Otters: 6, Owls: -6, Wolves: 6 };
  await thumb.send();
  await phone.endsAt(demo, totals);
  await phone.open("Settings");
  thumb.scope = "main.settings";
  await thumb.tap("Look after the server", "Settings", "Sign out");
  await thumb.find(phone.link("Sign in with OSM"));
  expect(await demo.totals()).toEqual(totals);
});

test("looking after the server", async ({ thumb, phone, page, otherPhone, demo }) => {
  let downloads = 0;
  page.on("download", () => downloads++);
  await demo.signIn(otherPhone.page, ids.otherLeader);
  await phone.open("Settings");
  await phone.open("Look after the server");
  await thumb.tap("Check again", "Download a backup");
  await page.getByLabel("Your name, and a number or an email").fill("Sam");
  const other = phone.button(/^Other Leader/);
  await thumb.tap("Save the contact", other, "Remove this leader", "Cancel", "Remove this leader", "Yes, remove this leader", other, "Let them back in");
  await thumb.tap(other, "Let them look after the server too", other, "Stop them looking after the server", "Yes, stop them looking after the server");
  await thumb.tap(phone.button(/^Test Leader/), "Step down", "Yes, step down", "Close", other, "Hand over to them", "Yes, hand over to them");
  await thumb.find(page.getByRole("heading", { name: "You do not look after this server" }));
  expect(downloads).toBe(1);
});

test("another leader's awards, and signing in", async ({ thumb, phone, page, demo }) => {
  thumb.scope = "main .warn, .welcome";
  await page.route(submitURL, loseRequest);
  await thumb.tap("+5 Eagles");
  await thumb.send();
  await demo.signIn(page, ids.otherLeader);
  await thumb.tap("Hide this (it stays in Settings)", "+1 Foxes", "Settings", "Discard them", "Cancel", "Discard them", "Yes, discard them", "Sign out", "Yes, sign out");

  await thumb.tap("Paste a pass");
  await page.getByLabel("The pass’s address").fill("half a pass");
  await thumb.tap("Join on this phone", "Close");

  // A reply with no content leaves the browser on the page, as a slow link does.
  let logins = 0;
  await page.route("**/admin/login", (route) => (logins++, route.fulfill({ status: 204 })));
  await thumb.tap("Sign in with OSM");
  await expect.poll(() => logins).toBe(1);
  await page.unrouteAll();
  await demo.signIn(page, ids.otherLeader);
  await phone.choose("Scouts");
  await phone.endsAt(demo, { Foxes: 2 });
});

test("a helper's screens", async ({ thumb, phone, page, demo }) => {
  thumb.scope = ".welcome, main.history, main.settings";
  const leader = await demo.leader();
  const { url = "" } = (await (await leader("POST", `/sections/${ids.scouts}/passes`, { name: "Sam", hours: 1 })).json()) as Pass;
  await page.goto(url);
  await thumb.tap("Not now");
  await page.goto(url);
  await thumb.tap("Join on this phone");
  await thumb.tap("+5 Eagles", "+1 Foxes");
  await thumb.send();
  await phone.until(() => phone.status.textContent(), 20).toContain("All sent");
  await thumb.tap("History", "Undo +2 Foxes");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 10 });
  await thumb.tap("Settings", "Paste a pass", "Close", "Sign out", "Cancel", "Sign out", "Yes, sign out");
  await thumb.find(phone.link("Sign in with OSM"));
  expect(await (await leader("GET", `/sections/${ids.scouts}/passes`)).json()).toEqual({ passes: [] });
});
