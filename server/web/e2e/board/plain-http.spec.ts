import { expect } from "@playwright/test";
import config from "../../playwright.config.ts";
import { cubs, rows, test } from "./hall.ts";

// Browsers trust "localhost" as they do https, so the hall's server needs another name for loopback.
const launch = config.use?.launchOptions;
test.use({ launchOptions: { ...launch, args: [...(launch?.args ?? []), "--no-proxy-server", "--host-resolver-rules=MAP hall.test 127.0.0.1"] } });

test("works on plain http, with no service worker or wake lock", async ({ board, leader, wifi }) => {
  await board.goto(`http://hall.test:${wifi.port}/board`);
  expect(await board.evaluate(() => [isSecureContext, "serviceWorker" in navigator, "wakeLock" in navigator])).toEqual([false, false, false]);
  await leader.pair(board, cubs);
  await expect(board.getByRole("listitem")).toHaveCount(3);
  await leader.award(cubs, { 602: -3 });
  await expect.poll(() => rows(board), { timeout: 10_000 }).toEqual(["1 Blue Six 0", "1 Red Six 0", "3 Green Six −3"]);
  await expect.poll(() => board.locator("video").evaluate((video: HTMLVideoElement) => !video.paused && video.videoWidth > 0)).toBe(true);

  wifi.cut();
  await expect(board.getByRole("status")).toContainText("Cannot reach the server");
  await expect(board.getByRole("listitem")).toHaveCount(3);
});
