// The real server with a database that outlasts it, which the demo's does not. It uses the demo's fake OSM.
import { execFile, spawn, type ChildProcess } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, readdir, readFile, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { binary, expect } from "../demo.ts";
import { test as base } from "./phone.ts";

export class Server {
  url = "";
  log = "";
  private running?: { process: ChildProcess; exited: Promise<unknown> };
  private readonly env: Record<string, string>;

  constructor(
    private readonly directory: string,
    osmURL: string,
    settings: Record<string, string> = { SYNC_DEBOUNCE: "200ms", SYNC_BURST_PAUSE: "200ms", SYNC_INTERVAL_MS: "200", OUTBOX_BACKOFF_CAP_SECONDS: "1" },
  ) {
    const osm = { OSM_BASE_URL: osmURL, OSM_CLIENT_ID: "osmtest-client", OSM_CLIENT_SECRET: "osmtest-client-secret" };
    this.env = { ...osm, DATA_DIR: directory, LISTEN_ADDR: "127.0.0.1:0", OPS_ADDR: "127.0.0.1:0", LOG_FORMAT: "json", ...settings };
  }

  /** Starts it, on the port that it had before. */
  async start(): Promise<void> {
    const process = spawn(binary, ["serve"], { env: this.env, stdio: ["ignore", "ignore", "pipe"] });
    this.running = { process, exited: once(process, "exit") };
    const from = this.log.length;
    process.stderr.on("data", (chunk: Buffer) => (this.log += chunk.toString()));
    const listening = /"public_url":"(http:\/\/localhost:(\d+))"/;
    await expect.poll(() => this.log.slice(from), { intervals: [50] }).toMatch(listening);
    const [, url, port] = listening.exec(this.log) ?? [];
    [this.url, this.env.LISTEN_ADDR] = [String(url), `127.0.0.1:${String(port)}`];
  }

  async stop(): Promise<void> {
    this.running?.process.kill();
    await this.running?.exited;
  }

  /** Copies the data folder, and returns what puts each file back in place, as an image of the disk would. */
  async takeImage(): Promise<() => Promise<void>> {
    const paths = async (): Promise<string[]> =>
      (await readdir(this.directory, { withFileTypes: true })).filter((entry) => entry.isFile()).map(({ name }) => join(this.directory, name));
    await this.stop();
    const image = new Map(await Promise.all((await paths()).map(async (path) => [path, await readFile(path)] as const)));
    await this.start();
    return async () => {
      await this.stop();
      for (const path of await paths()) if (!image.has(path)) await rm(path);
      for (const [path, content] of image) await writeFile(path, content);
      await this.start();
    };
  }

  /** Takes a backup, and returns what starts the server again from it. */
  async backUp(): Promise<() => Promise<void>> {
    const file = join(this.directory, "backup.db");
    await promisify(execFile)(binary, ["backup", file], { env: this.env });
    return async () => {
      await this.stop();
      this.env.DATABASE_URL = `sqlite:${file}`;
      await this.start();
    };
  }
}

export const test = base.extend<{ server: Server }>({
  server: async ({ demo }, use, info) => {
    const directory = await mkdtemp(join(tmpdir(), "patrolsync-web-"));
    const server = new Server(directory, demo.osmURL);
    try {
      await server.start();
      await use(server);
    } finally {
      await server.stop();
      await rm(directory, { recursive: true });
      if (info.status !== info.expectedStatus) await info.attach("serve", { body: server.log });
    }
  },
});
