import { readFile } from "node:fs/promises";
import type { Locator, Page, Request, Route } from "@playwright/test";
import { settleMs, undoMs } from "../../src/admin/data/pace.ts";
import type { Award, AwardPage } from "../../src/admin/data/types.ts";
import { test as base, expect, ids, type Demo, type Leader } from "../demo.ts";

export const submitURL = "**/api/admin/sections/*/scores";

/** The leaders' app in one tab. It skips the app's waits, so the tab's context must have Playwright's clock installed. */
export class Phone {
  /** The key and the mode of each submission that the page has tried. */
  readonly sent: { key?: string; mode?: string }[] = [];
  private readonly inFlight = new Set<Request>();

  constructor(readonly page: Page) {
    page.on("request", (request) => {
      const { "x-idempotency-key": key, "x-sync-mode": mode } = request.headers();
      if (key) this.sent.push({ key, mode });
      if (request.isNavigationRequest()) this.inFlight.clear();
      else this.inFlight.add(request);
    });
    page.on("requestfinished", (request) => this.inFlight.delete(request));
    page.on("requestfailed", (request) => this.inFlight.delete(request));
  }

  button = (name: string | RegExp): Locator => this.page.getByRole("button", { name, exact: true });
  link = (name: string | RegExp): Locator => this.page.getByRole("link", { name, exact: true });
  total = (patrol: string): Locator => this.page.getByRole("listitem", { name: patrol }).locator(".total");
  open = (screen: string): Promise<void> => this.press(this.link(screen));
  choose = (section: string): Promise<unknown> => this.page.getByRole("banner").getByLabel("Section").selectOption({ label: section });

  get status(): Locator {
    return this.page.locator(".summary");
  }

  get quiet(): boolean {
    return this.inFlight.size === 0;
  }

  /** Stops the page's clock. Playwright stops it only at a time to come, which a slow machine can miss. */
  async pause(): Promise<void> {
    await expect(async () => this.page.clock.pauseAt(await this.page.evaluate(() => Date.now() + 1000))).toPass();
  }

  /** Taps a control, once the app no longer takes that for half of a double tap. A reply can move it, and start that wait again, until the tap lands. */
  async press(control: Locator): Promise<void> {
    const settling = control.and(this.page.locator("[data-settling]"));
    await this.page.addLocatorHandler(settling, () => this.page.clock.fastForward(settleMs), { noWaitAfter: true });
    try {
      await control.click();
    } finally {
      await this.page.removeLocatorHandler(settling);
    }
  }

  /** Taps buttons such as "+5 Eagles". */
  async tap(...names: string[]): Promise<void> {
    for (const name of names) await this.press(this.button(name));
  }

  /** Taps buttons, and lets the time for Undo run out. */
  async award(...names: string[]): Promise<void> {
    await this.tap(...names);
    await expect(this.button("Undo")).toBeVisible();
    await this.until(() => this.button("Undo").count(), undoMs).toBe(0);
  }

  /** Awards, and waits until the phone has tried to send that, which slow storage can delay beyond the time for Undo. */
  async attempt(name: string): Promise<void> {
    const before = this.sent.length;
    await this.award(name);
    await expect.poll(() => this.sent.length).toBeGreaterThan(before);
  }

  /** Polls while the page's clock runs fast. It runs normally during a request, which would otherwise time out. */
  until<T>(look: () => Promise<T> | T, stepMs = 1000): ReturnType<typeof expect.poll<T>> {
    return expect.poll(
      async () => {
        if (this.quiet) await this.page.clock.fastForward(stepMs);
        return look();
      },
      { intervals: [100] },
    );
  }

  /** Waits until the app will open with no network. */
  async installed(): Promise<void> {
    await this.page.evaluate(async () => {
      const { serviceWorker } = navigator;
      if (!serviceWorker.controller) await new Promise((resolve) => serviceWorker.addEventListener("controllerchange", resolve));
    });
  }

  /** Waits until nothing is left to send, and checks that OSM and the screen have exactly these totals. */
  async endsAt(demo: Demo, totals: Record<string, number>): Promise<void> {
    await this.until(async () => [await this.status.textContent(), await demo.totals()]).toEqual([expect.stringContaining("All in OSM"), totals]);
    for (const [patrol, total] of Object.entries(totals)) await expect(this.total(patrol)).toHaveText(String(total).replace("-", "−"));
  }
}

/** Signs in on a new phone, and opens the Scouts. */
export async function openPhone(page: Page, demo: Demo, { userId = ids.leader, backgroundSync = false } = {}): Promise<Phone> {
  // It is off by default, as on iOS. The service worker's requests would also go round a test's faults.
  if (!backgroundSync) await page.context().addInitScript("if (self.ServiceWorkerRegistration) delete ServiceWorkerRegistration.prototype.sync");
  await page.clock.install();
  const phone = new Phone(page);
  await demo.signIn(page, userId);
  await phone.choose("Scouts");
  await expect(phone.total("Eagles")).toBeVisible();
  return phone;
}

export const test = base.extend<{ phone: Phone; otherPhone: Phone; backgroundSync: boolean }>({
  viewport: { width: 390, height: 664 },
  backgroundSync: [false, { option: true }],
  /** An exception or a breach of the page's policy fails the test. */
  phone: async ({ page, context, demo, backgroundSync }, use) => {
    const errors: string[] = [];
    context.on("weberror", (error) => errors.push(error.error().message));
    context.on("console", (message) => message.text().includes("Content Security Policy") && message.page()?.url().includes("/admin/") && errors.push(message.text()));
    await use(await openPhone(page, demo, { backgroundSync }));
    expect(errors).toEqual([]);
  },
  /** The section's other leader. */
  otherPhone: async ({ browser, demo }, use) => {
    const context = await browser.newContext();
    await use(await openPhone(await context.newPage(), demo, { userId: ids.otherLeader }));
    await context.close();
  },
});

/** Returns a promise and what resolves it. */
export function gate(): [Promise<void>, () => void] {
  let open = (): void => undefined;
  return [new Promise<void>((resolve) => (open = resolve)), () => open()];
}

/** Applies a fault to a route's writes, and lets its reads through. */
export const writes =
  (fault: (route: Route) => Promise<unknown>) =>
  (route: Route): Promise<unknown> =>
    route.request().method() === "GET" ? route.fallback() : fault(route);

export const loseRequest = writes((route) => route.abort());

export const loseReply = writes(async (route) => {
  await route.fetch();
  await route.abort();
});

/** Returns a section's awards as the server has them, newest first. */
export async function history(leader: Leader, sectionId = ids.scouts): Promise<Award[]> {
  return ((await (await leader("GET", `/sections/${sectionId}/awards`)).json()) as AwardPage).awards;
}

/** Returns the server's date some days ago, as in 2026-12-18. */
export const daysAgo = (days: number): string => new Date(Date.now() - days * 86_400_000).toLocaleDateString("sv", { timeZone: "Europe/London" });

/** Exports the history that is open, and returns the file's text. */
export async function exported(phone: Phone): Promise<string> {
  const download = phone.page.waitForEvent("download");
  await phone.open("Export CSV");
  return readFile(await (await download).path(), "utf8");
}

/** Awards each pair of a patrol's id and points, in one submission. */
export async function submit(leader: Leader, sectionId: number, ...awards: [string, number][]): Promise<void> {
  await leader("POST", `/sections/${sectionId}/scores`, { updates: awards.map(([patrolId, points]) => ({ patrolId, points })) });
}

export async function addTeam(leader: Leader, name: string, color?: string): Promise<string> {
  return ((await (await leader("POST", "/adhoc/patrols", { name, color })).json()) as { id: string }).id;
}

/** Makes a conflict: a write of +5 to the Eagles is lost, and their total is edited to 40 before the server has made sure. */
export async function makeConflict(demo: Demo, leader: Leader): Promise<void> {
  await demo.break("lose-request");
  // The reply is not awaited yet, since it can take as long as the server takes to make sure.
  const submitted = submit(leader, ids.scouts, [ids.eagles, 5]);
  await expect.poll(() => history(leader), { intervals: [100] }).toContainEqual(expect.objectContaining({ reason: "confirming" }));
  await demo.setTotal(ids.eagles, 40);
  await submitted;
  await expect.poll(() => history(leader), { intervals: [250] }).toContainEqual(expect.objectContaining({ status: "conflict" }));
}
