import { defineConfig } from "@playwright/test";
import { findChromium, findLightChromium } from "./scripts/chromium.ts";

// These tests need parts of the browser that the headless shell lacks, or only pretends to have.
const wholeBrowser = /installable|with Background Sync|asks for a wake lock/;

const launch = (executablePath: string) => ({ launchOptions: { executablePath, args: ["--disable-gpu", "--disable-quic"] } });

export default defineConfig({
  testDir: "e2e",
  testMatch: process.env.BENCH ? "*.bench.ts" : "*.spec.ts",
  // Go's tools walk the checkout while these tests make and delete files, but pass over a name with a dot.
  outputDir: "test-results/.files",
  // Each test has a server of its own.
  fullyParallel: true,
  workers: 2,
  forbidOnly: Boolean(process.env.CI),
  reporter: "list",
  // Tests wait on conditions, so a long limit costs nothing, and suits a loaded machine.
  timeout: 120_000,
  expect: { timeout: 30_000 },
  projects: [
    { name: "engine", grepInvert: wholeBrowser },
    { name: "browser", grep: wholeBrowser, use: launch(findChromium()) },
  ],
  use: {
    ...launch(findLightChromium()),
    locale: "en-GB",
    timezoneId: "Europe/London",
    screenshot: "only-on-failure",
  },
});
