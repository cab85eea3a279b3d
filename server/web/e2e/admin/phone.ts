import type { Locator, Page } from "@playwright/test";
import { test as base, expect, type Demo } from "../demo.ts";

export const submitURL = "**/api/admin/sections/*/scores";

/** The leaders' app in one tab. */
export class Phone {
  /** The key and the mode of each submission that the page has tried. */
  readonly sent: { key?: string; mode?: string }[] = [];

  constructor(readonly page: Page) {
    page.on("request", (request) => {
      const { "x-idempotency-key": key, "x-sync-mode": mode } = request.headers();
      if (key) this.sent.push({ key, mode });
    });
  }

  button = (name: string | RegExp): Locator => this.page.getByRole("button", { name, exact: true });
  total = (patrol: string): Locator => this.page.getByRole("listitem", { name: patrol }).locator(".total");
  open = (screen: string): Promise<void> => this.page.getByRole("link", { name: screen, exact: true }).click();
  choose = (section: string): Promise<unknown> => this.page.getByRole("banner").getByLabel("Section").selectOption({ label: section });

  get status(): Locator {
    return this.page.locator(".summary");
  }

  /** Taps buttons such as "+5 Eagles". */
  async tap(...names: string[]): Promise<void> {
    for (const name of names) await this.button(name).click();
  }

  /** Waits until the app will open with no network. */
  async installed(): Promise<void> {
    await expect.poll(() => this.page.evaluate(() => Boolean(navigator.serviceWorker.controller))).toBe(true);
  }

  /** Waits until nothing is left to send, and checks that OSM and the screen have exactly these totals. */
  async endsAt(demo: Demo, totals: Record<string, number>): Promise<void> {
    await expect.poll(() => demo.totals()).toEqual(totals);
    await expect(this.status).toContainText("All in OSM");
    expect(await demo.totals()).toEqual(totals);
    for (const [patrol, total] of Object.entries(totals)) await expect(this.total(patrol)).toHaveText(String(total).replace("-", "−"));
  }
}

export const test = base.extend<{ phone: Phone; backgroundSync: boolean }>({
  viewport: { width: 390, height: 664 },
  // Off, as on iOS. The service worker's requests would also go round a test's faults.
  backgroundSync: [false, { option: true }],
  phone: async ({ page, context, demo, backgroundSync }, use) => {
    if (!backgroundSync) await context.addInitScript("if (self.ServiceWorkerRegistration) delete ServiceWorkerRegistration.prototype.sync");
    const errors: string[] = [];
    context.on("weberror", (error) => errors.push(error.error().message));
    context.on("console", (message) => message.text().includes("Content Security Policy") && message.page()?.url().includes("/admin/") && errors.push(message.text()));
    const phone = new Phone(page);
    await demo.signIn(page);
    await phone.choose("Scouts");
    await expect(phone.total("Eagles")).toHaveText("0");
    await use(phone);
    expect(errors).toEqual([]);
  },
});

/** Returns a promise and what resolves it. */
export function gate(): [Promise<void>, () => void] {
  let open = (): void => undefined;
  return [new Promise<void>((resolve) => (open = resolve)), () => open()];
}
