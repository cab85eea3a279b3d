// A proxy that makes this build's server look, where a test asks, like a replica
// of the first release. Playwright's own routes see neither the hops of a
// redirect nor a service worker's files.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request, type ServerResponse } from "node:http";
import { connect, type AddressInfo } from "node:net";
import { extname } from "node:path";
import { test as base } from "./phone.ts";

const commit = "c9cf25a";
const types: Record<string, string> = { ".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml" };

const released = (file: string): Buffer => execFileSync("git", ["show", `${commit}:server/web/built/admin/${file}`], { cwd: import.meta.dirname });

function serveReleased(file: string, outgoing: ServerResponse): void {
  const headers = { "Content-Type": types[extname(file)] ?? "application/octet-stream", "Cache-Control": "no-store", "Service-Worker-Allowed": "/admin" };
  outgoing.writeHead(200, { ...headers, "X-Shell-Version": released("version.txt").toString() }).end(released(file));
}

interface FirstRelease {
  /** Whether it serves the app, as that release built it. */
  app: boolean;
  /** Whether it serves the callback of a sign-in, which then leaves no word of who signed in. */
  callback: boolean;
}

export const test = base.extend<{ firstRelease: FirstRelease & { port: number } }>({
  firstRelease: async ({ demo }, use) => {
    const serves = { app: false, callback: false, port: 0 };
    const hosts = [demo.url, demo.osmURL].map((url) => new URL(url).host);
    const proxy = createServer((incoming, outgoing) => {
      const url = new URL(String(incoming.url));
      if (!hosts.includes(url.host)) return void outgoing.destroy();
      const file = /^\/admin\/(|.+\.\w+)$/.exec(url.pathname)?.[1];
      if (serves.app && file !== undefined) {
        serveReleased(file || "index.html", outgoing);
        return;
      }
      const onward = request(url, { method: incoming.method, headers: incoming.headers }, (reply) => {
        const cookies = reply.headers["set-cookie"]?.filter((cookie) => !(serves.callback && cookie.startsWith("patrolsync_signed_in=")));
        reply.pipe(outgoing.writeHead(Number(reply.statusCode), { ...reply.headers, "set-cookie": cookies ?? [] }));
      });
      incoming.pipe(onward.on("error", () => outgoing.destroy()));
    });
    // WebSockets, and Playwright's own requests, come as tunnels.
    proxy.on("connect", ({ url = "" }, near) => {
      near.on("error", () => undefined);
      if (!hosts.includes(url)) return void near.destroy();
      const far = connect(Number(url.split(":")[1]), "127.0.0.1").on("error", () => near.destroy());
      near.on("close", () => far.destroy()).write("HTTP/1.1 200 OK\r\n\r\n");
      near.pipe(far).pipe(near);
    });
    await once(proxy.listen(0, "127.0.0.1"), "listening");
    serves.port = (proxy.address() as AddressInfo).port;
    await use(serves);
    proxy.close().closeAllConnections();
  },
  proxy: async ({ firstRelease }, use) => {
    await use({ server: `http://127.0.0.1:${firstRelease.port}`, bypass: "<-loopback>" });
  },
});
