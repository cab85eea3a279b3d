import { once } from "node:events";
import { createServer, request } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { expect } from "../demo.ts";
import { test } from "./phone.ts";

test("a new version loads once the page is hidden, and keeps the queue", async ({ phone, page, demo }) => {
  // A proxy plays the upgrade, since the browser fetches a service worker out of Playwright's sight.
  let [upgraded, taking] = [false, false];
  const proxy = createServer((incoming, outgoing) => {
    if (incoming.method === "POST" && !taking) {
      outgoing.writeHead(502).end();
      return;
    }
    // The new version has other files.
    if (upgraded && incoming.url?.includes("/other-screens-")) {
      outgoing.writeHead(404).end();
      return;
    }
    const path = String(incoming.url).replace("/newer-screens-", "/other-screens-");
    const onward = request(demo.url + path, { method: incoming.method, headers: { ...incoming.headers, "accept-encoding": "", "if-none-match": "" } }, (reply) => {
      void buffer(reply).then((body) => {
        const version = reply.headers["x-shell-version"];
        if (!upgraded || typeof version !== "string") return outgoing.writeHead(Number(reply.statusCode), reply.headers).end(body);
        const next = body.toString("latin1").replaceAll(version, "new".repeat(4)).replaceAll("other-screens-", "newer-screens-").replace('lang="en-GB"', 'lang="en-NZ"');
        return outgoing.writeHead(200, { ...reply.headers, "x-shell-version": "new".repeat(4) }).end(next, "latin1");
      });
    });
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  }).listen(0, "127.0.0.1");
  await once(proxy, "listening");
  const setHidden = (value: boolean) =>
    page.evaluate((value) => Object.defineProperty(document, "hidden", { value, configurable: true }).dispatchEvent(new Event("visibilitychange")), value);
  try {
    await page.goto(`http://localhost:${(proxy.address() as AddressInfo).port}/admin/`);
    await phone.choose("Scouts");
    await phone.installed();
    await phone.tap("+5 Eagles");

    await page.evaluate(() => navigator.serviceWorker.addEventListener("controllerchange", () => (document.body.id = "updated")));
    upgraded = true;
    const devtools = await page.context().newCDPSession(page);
    await devtools.send("ServiceWorker.enable");
    const updated = async (): Promise<number> => {
      const state = await page.evaluate(() => navigator.serviceWorker.getRegistration().then((found) => (found?.installing ?? found?.waiting)?.state));
      // Showing the page makes it look for a new version. That one takes over only when the old worker is idle, which can take the browser minutes.
      if (!state) await setHidden(false);
      else if (state === "installed") await devtools.send("ServiceWorker.stopAllWorkers");
      return page.locator("#updated").count();
    };
    await expect.poll(updated).toBe(1);
    await expect(page.locator("html")).toHaveAttribute("lang", "en-GB");
    // The old page still has the screens that it had not opened.
    await phone.open("History");
    await expect(page.locator(".award")).toContainText("On this phone");
    await phone.open("Points");
    await setHidden(true);
    await expect(page.locator("html")).toHaveAttribute("lang", "en-NZ");
    await expect(phone.status).toContainText("1 award waiting");

    taking = true;
    await phone.endsAt(demo, { Eagles: 5 });
  } finally {
    await page.goto("about:blank");
    proxy.close().closeAllConnections();
  }
});

test.describe("with no service worker", () => {
  test.use({ serviceWorkers: "block" });

  test("Points works if the other screens do not arrive, and a reload waits for a connection", async ({ phone, page, context, demo }) => {
    await page.route("**/other-screens-*", (route) => route.abort());
    await page.reload();
    await phone.award("+5 Eagles");
    await phone.endsAt(demo, { Eagles: 5 });
    await page.unrouteAll();
    await context.setOffline(true);
    await phone.open("History");
    await phone.tap("Reload");
    await expect(page.getByRole("alert")).toContainText("no connection");
    await context.setOffline(false);
    await phone.tap("Reload");
    await expect(page.locator(".award")).toContainText("Eagles");
  });
});
