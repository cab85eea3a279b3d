import { once } from "node:events";
import { connect, createServer, type AddressInfo, type Socket } from "node:net";
import { expect, type Page } from "@playwright/test";
import { ids, test as base, type Leader as Caller } from "../demo.ts";

export const { scouts, cubs } = ids;
export const gameTeams = 0;

/** Lets the event "approved" cut short the 5 s that a board waits between its polls for a token. */
function skipPairingWaits(): void {
  const later = window.setTimeout.bind(window);
  let latest: (() => void) | undefined;
  window.setTimeout = ((run: () => void, ms?: number) => {
    if (ms === 5000) latest = run;
    return later(run, ms);
  }) as typeof window.setTimeout;
  addEventListener("approved", () => latest?.());
}

/** A leader, by the API. */
class Leader {
  constructor(private readonly caller: Caller) {}

  async call<T>(method: string, path: string, data?: object): Promise<T> {
    const reply = await this.caller(method, path, data);
    return JSON.parse((await reply.text()) || "null") as T;
  }

  async award(sectionId: number, points: Record<string, number>): Promise<void> {
    const updates = Object.entries(points).map(([patrolId, points]) => ({ patrolId, points }));
    await this.call("POST", `/sections/${sectionId}/scores`, { updates });
  }

  async addTeam(name: string): Promise<string> {
    return (await this.call<{ id: string }>("POST", "/adhoc/patrols", { name })).id;
  }

  /** Approves the code that the page shows, and returns the board's path in the API. */
  async pair(page: Page, sectionId: number): Promise<string> {
    const code = page.getByText(/^[A-Z0-9]{4}-[A-Z0-9]{4}$/);
    const { id } = await this.call<{ id: string }>("POST", "/scoreboards", { userCode: await code.textContent(), sectionId, name: "Hall" });
    await page.evaluate(() => dispatchEvent(new Event("approved")));
    await expect(code).toBeHidden();
    return `/scoreboards/${id}`;
  }
}

/** The hall's network. Unlike the browser's offline mode, it also cuts off sockets and service workers. */
interface Wifi {
  port: number;
  cut(): void;
  mend(): void;
  /** Holds up all traffic while `act` runs and for a time after it, as a weak signal does. */
  stall(ms: number, act: () => Promise<unknown>): Promise<void>;
}

export const test = base.extend<{ leader: Leader; wifi: Wifi; board: Page }>({
  leader: async ({ demo }, use) => {
    await use(new Leader(await demo.leader()));
  },

  wifi: async ({ demo }, use) => {
    const open = new Set<Socket>();
    let up = true;
    let flowing = Promise.resolve();
    const relay = createServer((near) => {
      if (!up) return void near.destroy();
      const far = connect(Number(new URL(demo.url).port), "127.0.0.1");
      near.on("data", (data) => void flowing.then(() => far.write(data))).on("end", () => void flowing.then(() => far.end()));
      far.on("data", (data) => void flowing.then(() => near.write(data))).on("end", () => void flowing.then(() => near.end()));
      open.add(near);
      near.on("error", () => far.destroy()).on("close", () => open.delete(near) && far.destroy());
      far.on("error", () => near.destroy());
    });
    await once(relay.listen(0, "127.0.0.1"), "listening");
    const cut = () => {
      up = false;
      for (const socket of open) socket.destroy();
    };
    const stall = (ms: number, act: () => Promise<unknown>) => (flowing = act().then(() => new Promise<void>((resolve) => setTimeout(resolve, ms))));
    await use({ port: (relay.address() as AddressInfo).port, cut, mend: () => (up = true), stall });
    cut();
    relay.close();
  },

  /** /board, through the hall's network. An exception or a breach of the page's policy fails the test. */
  board: async ({ page, wifi }, use) => {
    const faults: string[] = [];
    page.on("pageerror", (error) => faults.push(error.message));
    page.on("console", (message) => message.text().includes("Content Security Policy") && faults.push(message.text()));
    await page.addInitScript(skipPairingWaits);
    await page.goto(`http://localhost:${wifi.port}/board`);
    await use(page);
    expect(faults).toEqual([]);
  },
});

/** Returns each row as "place name total", with " •" for the dot, in the order in which they stand on the screen. */
export function rows(page: Page): Promise<string[]> {
  return page.getByRole("listitem").evaluateAll((items) =>
    items
      .map((item) => ({ item, box: item.getBoundingClientRect() }))
      .sort((a, b) => Math.round(a.box.x - b.box.x) || a.box.y - b.box.y)
      .map(({ item }) => [".place", ".name", ".total"].map((part) => item.querySelector(part)?.textContent).join(" ") + (item.querySelector(".dot") ? " •" : "")),
  );
}
