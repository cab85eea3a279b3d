// The outbox's console, as the real relay serves it. With SCREENSHOTS set to a
// folder, these tests also save a picture of each page there.
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync } from "node:fs";
import { createServer, type RequestListener, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { AxeBuilder } from "@axe-core/playwright";
import { test as base, expect, type Page } from "@playwright/test";

const binary = process.env.OUTBOX_RELAY ?? join(import.meta.dirname, "../../../bin/outbox-relay");
const token = "sesame";
const markup = `<img src=x onerror="document.title='run'">`;

async function listen(listener: RequestListener): Promise<{ server: Server; url: string }> {
  const server = createServer(listener).listen(0, "127.0.0.1");
  await once(server, "listening");
  return { server, url: `http://127.0.0.1:${(server.address() as AddressInfo).port}` };
}

interface Relay {
  url: string;
  run: (...args: string[]) => string;
  /** Makes the endpoint accept the events that it has been rejecting. */
  mend: () => void;
}

/** A relay whose endpoint rejects each event that has a `problem`, giving that as the reason. */
const test = base.extend<{ relay: Relay }>({
  httpCredentials: { username: "anyone", password: token },
  // eslint-disable-next-line no-empty-pattern -- Playwright reads a fixture's needs from this pattern.
  relay: async ({}, use, info) => {
    let mended = false;
    const endpoint = await listen((request, reply) => {
      void text(request).then((body) => {
        const { events } = JSON.parse(body) as { events: { event_id: string; payload: { problem?: string } }[] };
        const rejected = events.filter((e) => e.payload.problem && !mended).map((e) => ({ event_id: e.event_id, reason: e.payload.problem }));
        reply.end(JSON.stringify({ rejected }));
      });
    });
    mkdirSync(info.outputDir, { recursive: true });
    const env = {
      DATABASE_URL: `sqlite:${info.outputPath("outbox.db")}`,
      CLOUD_INGESTION_URL: endpoint.url,
      OPS_ADDR: "127.0.0.1:0",
      OPS_TOKEN: token,
      INTERNAL_ADMIN_ENABLED: "true",
      SYNC_INTERVAL_MS: "50",
    };
    const run = (...args: string[]): string => execFileSync(binary, args, { env, encoding: "utf8" });
    const child = spawn(binary, ["forward", "--outbox-topic=webhooks"], { env, stdio: ["ignore", "ignore", "pipe"] });
    let log = "";
    child.stderr.on("data", (chunk: Buffer) => (log += chunk.toString()));
    await once(child, "spawn");
    const exited = once(child, "exit");
    try {
      const address = /"ops_addr":"([^"]+)"/;
      await expect.poll(() => log, { intervals: [50] }).toMatch(address);
      await use({ url: `http://${String(address.exec(log)?.[1])}/console/`, run, mend: () => (mended = true) });
    } finally {
      child.kill();
      await exited;
      endpoint.server.close();
    }
  },
});

async function awaitCounts(relay: Relay, pending: number, dead: number): Promise<void> {
  await expect.poll(() => relay.run("status")).toMatch(new RegExp(`\\nwebhooks +${pending} +0 +0 +${dead} `));
}

async function inspect(page: Page, name: string): Promise<void> {
  for (const colorScheme of ["dark", "light"] as const) {
    await page.emulateMedia({ colorScheme });
    if (process.env.SCREENSHOTS) await page.screenshot({ path: `${process.env.SCREENSHOTS}/console-${name}-${colorScheme}.png` });
    const axe = new AxeBuilder({ page }).setLegacyMode();
    const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
    expect.soft(violations.map(({ id, nodes }) => `${name}, ${colorScheme}: ${id} ${nodes[0]?.html ?? ""}`)).toEqual([]);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth), `${name} fits the window`).toBe(true);
}

function enqueueOrders(relay: Relay): void {
  for (const [order, type, problem] of [
    [10441, "order.paid", "unknown currency in order 10441"],
    [10442, "order.shipped", "the address has no postcode"],
    [10443, "order.paid", "unknown currency in order 10443"],
    [10444, "order.paid", "unknown currency in order 10444"],
    [10445, "order.paid", undefined],
  ] as const) {
    relay.run("enqueue", "webhooks", JSON.stringify({ order, cents: 1250, problem }), "--type", type, "--key", `order/${order}`);
  }
  relay.run("enqueue", "mail", "{}");
}

test.describe("with no script", () => {
  test.use({ javaScriptEnabled: false });

  test("an operator redrives the messages of one error, and discards another", async ({ page, relay }) => {
    enqueueOrders(relay);
    await awaitCounts(relay, 0, 4);
    await page.goto(relay.url.slice(0, -1));
    await page.getByRole("link", { name: "webhooks" }).click();
    relay.mend();
    await page.getByRole("row", { name: /3 .*unknown currency in order #/ }).getByRole("button", { name: "Redrive" }).click();
    await page.getByRole("button", { name: "Confirm" }).click();
    await expect(page.getByRole("status")).toHaveText("Redrove 3 messages.");
    await awaitCounts(relay, 0, 1);

    await page.getByLabel("Key").fill("order/10442");
    await page.getByRole("button", { name: "Filter" }).click();
    await page.getByRole("table", { name: "Messages" }).getByRole("link").first().click();
    await expect(page.locator("pre")).toContainText(`"order": 10442`);
    await page.getByRole("button", { name: "Discard" }).click();
    await page.getByRole("button", { name: "Confirm" }).click();
    await expect(page.getByRole("status")).toHaveText("Discarded 1 message.");
    await awaitCounts(relay, 0, 0);
  });
});

test("each page is styled and accessible, and asks for nothing but itself", async ({ page, relay }) => {
  enqueueOrders(relay);
  await awaitCounts(relay, 0, 4);
  const others: string[] = [];
  page.on("request", (request) => request.isNavigationRequest() || others.push(request.url()));
  await page.setViewportSize({ width: 1200, height: 680 });
  await page.goto(relay.url);
  await expect(page.locator("body")).toHaveCSS("margin", "0px");
  await inspect(page, "topics");
  await page.getByRole("link", { name: "webhooks" }).click();
  await inspect(page, "dead");
  await page.getByRole("link", { name: /no postcode/ }).click();
  await page.getByRole("table", { name: "Messages" }).getByRole("link").first().click();
  await inspect(page, "message");
  await page.setViewportSize({ width: 390, height: 664 });
  await page.goBack();
  await inspect(page, "phone");
  expect(others).toEqual([]);
});

test("a double click on a slow network acts once, and says so", async ({ page, relay }) => {
  enqueueOrders(relay);
  await awaitCounts(relay, 0, 4);
  await page.goto(`${relay.url}?topic=webhooks`);
  await page.getByRole("button", { name: "Discard all" }).click();
  await expect(page.getByRole("heading", { level: 1 })).toHaveText("Discard 4 dead messages?");
  // The first reply is held back until the second click has been sent.
  let posts = 0;
  await page.route(/confirmed=1/, async (route) => {
    if (posts++ > 0) return route.continue();
    await route.fetch({ maxRedirects: 0 });
  });
  await page.getByRole("button", { name: "Confirm" }).evaluate((button: HTMLElement) => {
    button.click();
    setTimeout(() => {
      button.click();
    }, 500);
  });
  await expect(page.getByRole("status")).toHaveText("Discarded 4 messages.");
  expect(posts).toBe(2);
});

test("on a phone, the end of a long error can be read", async ({ page, relay }) => {
  for (const [earlier, end] of ["no card", "no stock"].entries()) {
    relay.run("enqueue", "webhooks", JSON.stringify({ problem: "the call failed: ".repeat(10) + end }));
    await awaitCounts(relay, 0, earlier + 1); // The list of topics shows the error that came last.
  }
  await page.setViewportSize({ width: 360, height: 900 });
  for (const [name, query] of [["topics", ""], ["errors", "?topic=webhooks"]]) {
    await page.goto(relay.url + String(query));
    await expect(page.locator("main")).toContainText("no stock");
    const clipped = await page.locator(".card, .card *").evaluateAll((all) => all.filter((e) => e.scrollWidth > e.clientWidth + 1 && e.clientWidth > 0).length);
    expect(clipped).toBe(0);
    await inspect(page, `phone-${String(name)}`);
  }
  await page.getByRole("button", { name: "Discard all" }).click();
  await inspect(page, "phone-confirm");
});

test("stored text stays text, and another site can neither act nor frame", async ({ page, relay }) => {
  const id = relay.run("enqueue", "webhooks", JSON.stringify({ problem: markup }), "--type", markup, "--key", markup).trim();
  await awaitCounts(relay, 0, 1);
  for (const query of ["", "?topic=webhooks", `?topic=webhooks&id=${id}`]) {
    await page.goto(relay.url + query);
    await expect(page.locator("main")).toContainText(markup);
    await expect(page.locator("img")).toHaveCount(0);
  }

  // The browser now has the password, and sends it with the other site's form.
  const other = await listen((_, reply) => {
    reply.setHeader("Content-Type", "text/html");
    reply.end(`<iframe src="${relay.url}"></iframe><form method=post action="${relay.url}?topic=webhooks&action=discard&confirmed=1"><button>Go</button></form>`);
  });
  try {
    await page.goto(other.url);
    await expect(page.frameLocator("iframe").getByRole("heading", { name: "Topics" })).toHaveCount(0);
    await page.getByRole("button").click();
    await expect(page.getByRole("alert")).toHaveText("Actions are taken only from the console's own pages.");
  } finally {
    other.server.close();
  }
  await awaitCounts(relay, 0, 1);
});
