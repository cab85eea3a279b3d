import { AxeBuilder } from "@axe-core/playwright";
import { expect, type Page } from "@playwright/test";
import { gameTeams, test } from "./hall.ts";

const screens = [
  { width: 1280, height: 720 },
  { width: 3840, height: 2160 },
  { width: 1080, height: 1920 },
  { width: 768, height: 1024 },
];
const names = ["Eagles", "Owl’s", "Dŵr", "Kingfishers", "Peregrine Falcons", "Wolves", "Foxes", "Woodpeckers", "Otters", "Bats", "Hawks", "Stags"];

/** Returns what is off the screen, overlaps, is cut short, or is too small to read across a hall. */
function misfits(page: Page): Promise<string[]> {
  return page.evaluate(() => {
    const all = (selector: string) => [...document.querySelectorAll(selector)];
    const faults: string[] = [];
    const parts = all("h1, p, img, li, [role=timer]").map((part) => ({ text: part.textContent, box: part.getBoundingClientRect() }));
    for (const [i, { text, box }] of parts.entries()) {
      if (box.left < 0 || box.top < 0 || box.right > innerWidth || box.bottom > innerHeight) faults.push(`${text} is off the screen`);
      for (const other of parts.slice(0, i)) {
        const across = Math.min(box.right, other.box.right) - Math.max(box.left, other.box.left);
        const down = Math.min(box.bottom, other.box.bottom) - Math.max(box.top, other.box.top);
        if (across > 1 && down > 1) faults.push(`${text} overlaps ${other.text}`);
      }
    }
    for (const part of all("li, .name, .code, [role=timer]")) {
      const tooTall = !part.matches("[role=timer]") && part.scrollHeight > part.clientHeight + 2;
      if (tooTall || part.scrollWidth > part.clientWidth + 1) faults.push(`${part.textContent} is cut short`);
    }
    for (const part of all(".name, .total")) {
      const share = part.matches(".name") ? 0.03 : document.querySelector("[role=timer]") ? 0.045 : 0.06;
      const least = Math.min(innerWidth, innerHeight) * share;
      if (parseFloat(getComputedStyle(part).fontSize) < least) faults.push(`${part.textContent} is too small`);
    }
    return faults;
  });
}

async function expectToFit(page: Page, what: string): Promise<void> {
  for (const screen of screens) {
    await page.setViewportSize(screen);
    await page.evaluate(() => new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn))));
    await expect.poll(() => misfits(page), { message: `${what} at ${screen.width}×${screen.height}`, timeout: 10_000 }).toEqual([]);
  }
}

test("the code, and then 2 to 12 patrols, fit at 720p, 4K and in portrait", async ({ board, leader, wifi }) => {
  test.slow();
  await board.emulateMedia({ reducedMotion: "reduce" });
  await expect(board.getByAltText("QR code")).toBeVisible();
  await expectToFit(board, "the code");
  const path = await leader.pair(board, gameTeams);
  await expect(board.getByText("No patrols yet")).toBeVisible();

  for (const [i, name] of names.entries()) {
    await leader.award(gameTeams, { [await leader.addTeam(name)]: 1000 - 170 * i });
    await expect(board.getByRole("listitem")).toHaveCount(i + 1);
    if (i > 0) await expectToFit(board, `${i + 1} patrols`);
  }

  await leader.call("POST", `${path}/timer`, { command: "start", duration: 36_500 });
  await leader.call("POST", `${path}/timer`, { command: "pause" });
  await expect(board.getByLabel("Paused")).toBeVisible();
  wifi.cut();
  await expect(board.getByRole("status")).toContainText("Cannot reach the server");
  await expectToFit(board, "everything at once");
  expect((await new AxeBuilder({ page: board }).analyze()).violations).toEqual([]);
});
