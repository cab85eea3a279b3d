import { watch } from "../common/heartbeat.ts";
import { isObject } from "./scores.ts";
import { Backoff } from "./waiting.ts";

/** A socket that lasted this long was a good one, so the backoff starts afresh. */
const steadyAfter = 10_000;
const heartbeat = { everyMs: 10_000 };

/** The server's pushes, over a WebSocket that reconnects by itself. */
export class Pushes {
  private socket?: WebSocket;
  private retry?: ReturnType<typeof setTimeout>;
  private readonly backoff = new Backoff();

  constructor(
    private readonly token: string,
    private readonly onEvent: (event: Record<string, unknown>) => void,
    /** Called when a socket that was open has closed, or has gone silent. */
    private readonly onLost: () => void,
  ) {}

  /** Opens a new socket, in place of any other. */
  connect(): void {
    this.close();
    const socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/device`, ["patrolsync", `bearer.${this.token}`]);
    this.socket = socket;
    let openedAt: number | undefined;
    socket.onopen = () => (openedAt = performance.now());
    socket.onmessage = ({ data }) => {
      const event: unknown = JSON.parse(String(data));
      if (isObject(event)) this.onEvent(event);
    };
    const lose = () => {
      this.close();
      if (openedAt !== undefined) {
        if (performance.now() - openedAt >= steadyAfter) this.backoff.reset();
        this.onLost();
      }
      this.retry = setTimeout(() => this.connect(), this.backoff.next());
    };
    socket.onclose = lose;
    watch(socket, lose, heartbeat);
  }

  close(): void {
    clearTimeout(this.retry);
    if (!this.socket) return;
    this.socket.onclose = this.socket.onmessage = null;
    this.socket.close();
  }
}
