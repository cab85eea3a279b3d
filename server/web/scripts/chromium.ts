import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** Finds the browser: $CHROMIUM, else the first of its usual names on PATH. */
export function findChromium(): string {
  const dirs = (process.env.PATH ?? "").split(delimiter);
  const usual = ["chromium", "chromium-browser", "google-chrome"].flatMap((name) => dirs.map((dir) => join(dir, name)));
  const found = process.env.CHROMIUM ?? usual.find((path) => existsSync(path));
  if (!found) throw new Error("Chromium is not on PATH. Install it, or set CHROMIUM to the path of Chromium or Chrome.");
  return found;
}
