// The real binary, with its fake OSM, for each test.
import { spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { join } from "node:path";
import { test as base, expect, request, type APIRequestContext, type APIResponse, type Page } from "@playwright/test";

export const binary = process.env.PATROLSYNC ?? join(import.meta.dirname, "../../../bin/patrolsync");

export const ids = { leader: 4101, otherLeader: 4102, outsider: 4103, scouts: 9001, cubs: 9002, eagles: "501", foxes: "502", hawks: "503", otters: "504", owls: "505", wolves: "506" };

type Breakage = "lose-reply" | "lose-request" | "rate-limit" | "revoke" | "block" | "down" | "late-write" | "refuse";

/** Calls a route under /api/admin, as a leader on a phone of their own. It throws unless that succeeds. */
export type Leader = (method: string, path: string, data?: unknown, headers?: Record<string, string>) => Promise<APIResponse>;

export class Demo {
  constructor(
    readonly url: string,
    readonly osmURL: string,
    private readonly server: ChildProcess,
    private readonly client: APIRequestContext,
    private readonly newClient: () => Promise<APIRequestContext>,
  ) {}

  /** Signs in through the fake OSM, and ends in the leaders' app. */
  async signIn(page: Page, userId = ids.leader): Promise<void> {
    await page.goto(`${this.osmURL}/sign-in/${userId}`);
  }

  async leader(userId = ids.leader): Promise<Leader> {
    const client = await this.newClient();
    await client.get(`${this.osmURL}/sign-in/${userId}`);
    const { csrfToken } = (await (await client.get(`${this.url}/api/admin/session`)).json()) as { csrfToken: string };
    return (method, path, data, headers) =>
      client.fetch(`${this.url}/api/admin${path}`, { method, data, failOnStatusCode: true, headers: { "X-CSRF-Token": csrfToken, "X-Idempotency-Key": crypto.randomUUID(), ...headers } });
  }

  /** Returns the fake OSM's totals that are not 0, by patrol name. */
  async totals(): Promise<Record<string, number>> {
    const text = await (await this.client.get(`${this.osmURL}/totals`)).text();
    const rows = [...text.matchAll(/\) +(.+) \(\d+\) +(-?[1-9]\d*)$/gm)];
    return Object.fromEntries(rows.map(([, name, total]) => [String(name), Number(total)]));
  }

  /** Edits a total, as a leader can on OSM's own site. */
  async setTotal(patrol: string, points: number): Promise<void> {
    await this.client.post(`${this.osmURL}/totals`, { form: { patrol, points }, failOnStatusCode: true });
  }

  /** Moves every member out of a patrol in OSM. */
  async empty(patrol: string): Promise<void> {
    await this.client.post(`${this.osmURL}/empty/${patrol}`, { failOnStatusCode: true });
  }

  /** Starts a new term in OSM, which leaves the totals as they are. */
  async nextTerm(): Promise<void> {
    await this.client.post(`${this.osmURL}/next-term`, { failOnStatusCode: true });
  }

  /** Stops the server's process or lets it go on. While it is stopped, connections are accepted and never answered. */
  freeze(frozen: boolean): void {
    this.server.kill(frozen ? "SIGSTOP" : "SIGCONT");
  }

  async break(name: Breakage): Promise<void> {
    await this.client.post(`${this.osmURL}/break/${name}`, { failOnStatusCode: true });
  }

  async mend(name: Breakage): Promise<void> {
    await this.client.post(`${this.osmURL}/mend/${name}`, { failOnStatusCode: true });
  }
}

/** Runs a server of its own for `use`. If the test has failed, the server's log is attached to it. */
export async function withDemo(use: (demo: Demo) => Promise<void>, pastYear = false): Promise<void> {
  const server = spawn(binary, ["demo", "--quick", `--fresh=${String(!pastYear)}`, "--port=0", "--osm-port=0", "--ops-port=0"], { stdio: ["ignore", "pipe", "pipe"] });
  let output = "";
  server.stdout.on("data", (chunk: Buffer) => (output += chunk.toString()));
  server.stderr.on("data", (chunk: Buffer) => (output += chunk.toString()));
  await once(server, "spawn");
  const exited = once(server, "exit");
  const clients: APIRequestContext[] = [];
  const newClient = async (): Promise<APIRequestContext> => {
    const client = await request.newContext({ baseURL: undefined, proxy: undefined });
    clients.push(client);
    return client;
  };
  try {
    const addresses = /(http:\S+)\/admin\/.*The fake OSM +(http:\S+)\//s;
    await expect.poll(() => output, { intervals: [50] }).toMatch(addresses);
    const [, url, osmURL] = addresses.exec(output) ?? [];
    await use(new Demo(String(url), String(osmURL), server, await newClient(), newClient));
  } finally {
    await Promise.all(clients.map((client) => client.dispose()));
    server.kill("SIGCONT");
    server.kill();
    await exited;
    const info = base.info();
    if (info.status !== info.expectedStatus) await info.attach("server", { body: output });
  }
}

export const test = base.extend<{ demo: Demo; pastYear: boolean }>({
  pastYear: [false, { option: true }],
  demo: ({ pastYear }, use) => withDemo(use, pastYear),
  baseURL: async ({ demo }, use) => {
    await use(demo.url);
  },
});

export { expect };
