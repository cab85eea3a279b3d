import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, ids } from "../demo.ts";
import { test } from "./driver.ts";

test("in WebKit: award, reload with the server frozen, sync, undo, export, and hand the phone over", async ({ webkit, demo }) => {
  const shows = (selector: string) => expect.poll(() => webkit.texts(selector), { intervals: [100] });
  const tap = (name: string) => webkit.click(`[aria-label="${name}"]`);
  await webkit.goto(`${demo.osmURL}/sign-in/${ids.leader}`);
  await tap("+5 Eagles");
  await expect.poll(() => webkit.evaluate("return Boolean(navigator.serviceWorker.controller)")).toBe(true);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5 });

  demo.freeze(true);
  await tap("+5 Foxes");
  await shows(".total").toEqual(["5", "5", "0", "0", "0", "0"]);
  await webkit.reload();
  await tap("+1 Foxes");
  await tap("−1 Owls");
  await shows(".total").toEqual(["5", "6", "0", "0", "−1", "0"]);
  demo.freeze(false);
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 6, Owls: -1 });
  await shows(".summary b").toEqual(["All in OSM"]);

  await webkit.click('a[href="#/history"]');
  await tap("Undo −1 Owls");
  await expect.poll(() => demo.totals()).toEqual({ Eagles: 5, Foxes: 6 });
  await webkit.click('a[href*=".csv"]');
  const saved = (): string[] =>
    readdirSync(webkit.home, { recursive: true, encoding: "utf8" })
      .filter((name) => /awards-scouts-[\d-]+\.csv$/i.test(name))
      .map((name) => readFileSync(join(webkit.home, name), "utf8"));
  await expect.poll(saved).toEqual([expect.stringMatching(/Owls,1,Undo of.*Eagles,5,,Test Leader/s)]);

  // WebKit keeps the page that is left for its Back button, and that page must not go on holding the database.
  await webkit.goto(`${demo.osmURL}/sign-in/${ids.otherLeader}`);
  await shows(".who").toEqual(["Other Leader"]);
});

test("in WebKit: a board is paired, and follows the scores and the timer", async ({ webkit, demo }) => {
  const text = async (): Promise<string> => (await webkit.texts("body")).join();
  const code = /[A-Z0-9]{4}-[A-Z0-9]{4}/;
  await webkit.goto(`${demo.url}/board`);
  await expect.poll(text).toMatch(code);
  const leader = await demo.leader();
  const board = (await (await leader("POST", "/scoreboards", { userCode: code.exec(await text())?.[0], sectionId: ids.scouts, name: "Hall" })).json()) as { id: string };
  await expect.poll(() => webkit.texts(".name")).toContain("Foxes");
  await leader("POST", `/sections/${ids.scouts}/scores`, { updates: [{ patrolId: ids.foxes, points: 17 }] });
  await expect.poll(() => webkit.texts(".total")).toContain("17");
  await leader("POST", `/scoreboards/${board.id}/timer`, { command: "start", duration: 300 });
  await expect.poll(text).toMatch(/4:[2-5]\d/);
});
