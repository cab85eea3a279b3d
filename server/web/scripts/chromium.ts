import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

function onPath(...names: string[]): string | undefined {
  const dirs = (process.env.PATH ?? "").split(delimiter);
  return names.flatMap((name) => dirs.map((dir) => join(dir, name))).find((path) => existsSync(path));
}

/** Finds the browser: $CHROMIUM, else the first of its usual names on PATH. */
export function findChromium(): string {
  const found = process.env.CHROMIUM ?? onPath("chromium", "chromium-browser", "google-chrome");
  if (!found) throw new Error("Chromium is not on PATH. Install it, or set CHROMIUM to the path of Chromium or Chrome.");
  return found;
}

/** Prefers Chromium's headless shell: the same engine without the browser's own windows, which cost more than most tests. */
export function findLightChromium(): string {
  return process.env.CHROMIUM ?? onPath("chromium-headless-shell") ?? findChromium();
}
