// WebKitGTK, through its WebDriver. It is the engine of Safari, but this is not iOS.
// Playwright can drive only its own build of WebKit, which Debian does not package.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer, type AddressInfo } from "node:net";
import { test as base, expect } from "../demo.ts";

async function freePort(): Promise<number> {
  const probe = createServer();
  await once(probe.listen(0, "127.0.0.1"), "listening");
  const { port } = probe.address() as AddressInfo;
  await once(probe.close(), "close");
  return port;
}

async function call<T>(method: string, url: string, body?: object): Promise<T> {
  const reply = await fetch(url, { method, body: JSON.stringify(body) });
  const { value } = (await reply.json()) as { value: T };
  if (!reply.ok) throw new Error(`${method} ${url}: ${JSON.stringify(value)}`);
  return value;
}

export class WebKit {
  constructor(
    private readonly session: string,
    /** The browser's home, where its downloads go. */
    readonly home: string,
  ) {}

  goto = (url: string): Promise<unknown> => call("POST", `${this.session}/url`, { url });
  reload = (): Promise<unknown> => call("POST", `${this.session}/refresh`, {});

  /** Runs a function's body in the page, and returns its result. */
  evaluate = <T>(script: string, ...args: unknown[]): Promise<T> => call<T>("POST", `${this.session}/execute/sync`, { script, args });

  texts = (selector: string): Promise<string[]> => this.evaluate("return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)", selector);

  /** Clicks an element with the pointer, once it is there and takes taps. */
  async click(selector: string): Promise<void> {
    await expect(async () => {
      const element = await call<Record<string, string>>("POST", `${this.session}/element`, { using: "css selector", value: `${selector}:not([data-settling]):not(:disabled)` });
      await call("POST", `${this.session}/element/${String(Object.values(element)[0])}/click`, {});
    }).toPass({ intervals: [100], timeout: 30_000 });
  }
}

export const test = base.extend<{ webkit: WebKit }>({
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  webkit: async ({}, use, info) => {
    const [port, home] = [await freePort(), info.outputPath("home")];
    mkdirSync(home, { recursive: true });
    const driver = spawn("xvfb-run", ["--auto-servernum", "WebKitWebDriver", `--port=${port}`], {
      // In a process group of its own, so that the X server and the browser end with it.
      detached: true,
      stdio: "ignore",
      env: { ...process.env, HOME: home, WEBKIT_DISABLE_COMPOSITING_MODE: "1", NO_AT_BRIDGE: "1" },
    });
    await once(driver, "spawn");
    const exited = once(driver, "exit");
    try {
      const url = `http://127.0.0.1:${port}`;
      await expect(() => call("GET", `${url}/status`)).toPass({ intervals: [100], timeout: 30_000 });
      const { sessionId } = await call<{ sessionId: string }>("POST", `${url}/session`, { capabilities: {} });
      await use(new WebKit(`${url}/session/${sessionId}`, home));
      await call("DELETE", `${url}/session/${sessionId}`);
    } finally {
      process.kill(-Number(driver.pid));
      await exited;
    }
  },
});
