import { expect } from "@playwright/test";
import { ids } from "../demo.ts";
import { cubs, rows, scouts, test } from "./hall.ts";

test("a link shows its section on a phone, leaves a pairing alone, and says when it has ended", async ({ board, leader, wifi }, info) => {
  await board.emulateMedia({ reducedMotion: "reduce" });
  await leader.pair(board, cubs);
  await expect(board.getByRole("heading", { name: "Cubs" })).toBeVisible();
  await leader.award(scouts, { [ids.owls]: 1000 });
  const link = await leader.call<{ id: string; url: string }>("POST", `/sections/${scouts}/links`, { name: "Parents" });
  const page = `http://localhost:${wifi.port}/board`;
  const askNow = () => board.evaluate(() => dispatchEvent(new Event("online")));
  const stored = () => board.evaluate(() => JSON.stringify([localStorage, sessionStorage]));

  await board.clock.install();
  await board.setViewportSize({ width: 320, height: 568 });
  await board.goto(`${page}${new URL(link.url).hash}.`);
  await expect.poll(() => rows(board).catch(() => [])).toContainEqual(expect.stringMatching(/^1 Owls 1000/));
  const before = await stored();
  await leader.award(scouts, { [ids.owls]: 5 });
  await expect.poll(() => board.clock.fastForward(10_000).then(() => rows(board))).toContainEqual(expect.stringMatching(/^1 Owls 1005/));
  for (const row of await board.getByRole("listitem").all()) await expect(row).toBeInViewport({ ratio: 0.99 });

  await leader.call("DELETE", `/links/${link.id}`);
  await askNow();
  await expect(board.getByRole("heading", { name: "This link has ended" })).toBeVisible();
  await expect(board.getByRole("listitem")).toHaveCount(0);
  await board.screenshot({ path: info.outputPath("ended.png") });
  expect(await stored()).toBe(before);

  await board.goto(page);
  await expect(board.getByRole("heading", { name: "Cubs" })).toBeVisible();
});
