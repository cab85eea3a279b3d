import { AxeBuilder } from "@axe-core/playwright";
import type { Page } from "@playwright/test";
import { expect } from "../demo.ts";
import { inspectLarge } from "./legible.ts";

/** Runs axe in light and dark, and checks large text. With SCREENSHOTS set to a folder, it also saves pictures there. */
export async function inspect(page: Page, name: string): Promise<void> {
  const folder = process.env.SCREENSHOTS;
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    if (folder) await page.screenshot({ path: `${folder}/${name}-${colorScheme}.png` });
    const axe = new AxeBuilder({ page }).setLegacyMode();
    const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
    expect.soft(violations.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} ${nodes[0]?.html ?? ""}`)).toEqual([]);
  }
  // A scoreboard sizes its text to its screen, and has tests of its own for that.
  if (page.url().includes("/admin/")) await inspectLarge(page, name);
  if (!folder) return;
  const size = page.viewportSize();
  await page.setViewportSize({ width: 1200, height: 720 });
  await page.screenshot({ path: `${folder}/${name}-desktop.png` });
  if (size) await page.setViewportSize(size);
}
