// Measures the time from a tap on a phone to the frame that shows it on a board, with default settings. Run it with make bench-taps.
import type { AwardPage } from "../../src/admin/data/types.ts";
import { expect, ids } from "../demo.ts";
import { test } from "./replicas.ts";

const paces = [
  { gapMs: 1000, taps: 20 },
  { gapMs: 200, taps: 100 },
  { gapMs: 50, taps: 800 },
];

declare global {
  interface Window {
    painted: { total: number; at: number }[];
  }
}

for (const { gapMs, taps } of paces) {
  test(`${taps} taps, ${gapMs} ms apart`, async ({ hall: { phone, leader, board, shown }, page, demo }) => {
    let refused = 0;
    for (const each of [page, board]) each.on("response", (reply) => (refused += Number(reply.status() === 429)));
    await board.getByRole("listitem").filter({ hasText: "Eagles" }).evaluate((row) => {
      window.painted = [];
      new MutationObserver(() => {
        const total = Number(row.querySelector(".total")?.textContent);
        // A task that is queued from an animation frame runs once that frame has been painted.
        requestAnimationFrame(() => setTimeout(() => window.painted.push({ total, at: Date.now() })));
      }).observe(row, { subtree: true, childList: true, characterData: true });
    });
    await expect(phone.button("+1 Eagles")).not.toHaveAttribute("data-settling");
    const tappedAt = await phone.button("+1 Eagles").evaluate(async (button: HTMLElement, pace) => {
      const times: number[] = [];
      for (const start = Date.now(); times.length < pace.taps; ) {
        times.push(Date.now());
        button.click();
        await new Promise((resolve) => setTimeout(resolve, start + times.length * pace.gapMs - Date.now()));
      }
      return times;
    }, { gapMs, taps });

    await expect(shown("Eagles")).toHaveText(String(taps));
    await expect.poll(() => demo.totals()).toEqual({ Eagles: taps });
    const frames = await board.evaluate(() => window.painted);
    const times = tappedAt.map((at, i) => (frames.find(({ total }) => total > i)?.at ?? NaN) - at).sort((a, b) => a - b);
    const at = (share: number): number | undefined => times[Math.ceil(share * taps) - 1];
    const writes = new Set<string | null>();
    for (let cursor: string | null = ""; cursor !== null; ) {
      const { awards, next } = (await (await leader("GET", `/sections/${ids.scouts}/awards?limit=500&cursor=${cursor}`)).json()) as AwardPage;
      for (const { appliedAt } of awards) writes.add(appliedAt);
      cursor = next;
    }
    console.table([{ taps, "gap, ms": gapMs, "median, ms": at(0.5), "p95, ms": at(0.95), "slowest, ms": at(1), submissions: phone.sent.length, writes: writes.size, refused }]);
  });
}
