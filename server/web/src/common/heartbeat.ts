import { isUnsure, localNow, observe } from "./clock.ts";

interface Pace {
  /** The wait between an answer and the next ping. */
  everyMs: number;
  /** How long an answer may take. */
  withinMs?: number;
}

/** A new socket needs several round trips, so it gets longer than a ping does. */
const connectMs = 15_000;
/** The wait between pings while the server's clock is not yet known to within a second. */
const unsureMs = 1000;

/**
 * Pings the server over a new socket until that closes, and calls `onSilent` once if no answer comes. A page cannot see
 * the protocol's own pings, and a socket whose packets are being dropped looks open for minutes.
 */
export function watch(socket: WebSocket, onSilent: () => void, { everyMs, withinMs = everyMs }: Pace): void {
  let timer: ReturnType<typeof setTimeout> | undefined;
  const after = (ms: number, step: () => void): void => {
    clearTimeout(timer);
    timer = setTimeout(() => socket.readyState <= WebSocket.OPEN && step(), ms);
  };
  const ping = (): void => {
    socket.send(JSON.stringify({ type: "ping", sentMs: localNow() }));
    after(withinMs, onSilent);
  };
  after(connectMs, onSilent);
  socket.addEventListener("open", ping);
  socket.addEventListener("message", ({ data }: MessageEvent<string>) => {
    const { type, sentMs, nowMs } = JSON.parse(data) as { type: string; sentMs: number; nowMs: number };
    if (type !== "pong") return;
    observe(nowMs, sentMs);
    after(isUnsure() ? unsureMs : everyMs, ping);
  });
}
