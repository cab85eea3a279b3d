// The socket on which the server says that something has changed. Its messages
// carry no data, so losing some only delays a read.
import { watch } from "../../common/heartbeat.ts";

let socket: WebSocket | undefined;
let socketSession: string | undefined;
let openedAt = -Infinity;

/** A socket that closes sooner than this is not opened again at once. */
const shortestLifeMs = 2000;

export const isLive = (): boolean => socket?.readyState === WebSocket.OPEN;

/**
 * Opens the socket of a session, unless it is open. `onEvent` gets the type of
 * each message, and "changed" when the socket opens or is lost, since messages may have been missed.
 */
export function listen(session: string, onEvent: (type: string) => void): void {
  const current = socket && socket.readyState <= WebSocket.OPEN;
  if (socketSession === session && (current || performance.now() - openedAt < shortestLifeMs)) return;
  stopListening();
  socketSession = session;
  openedAt = performance.now();
  const opened = (socket = new WebSocket(`${location.origin.replace("http", "ws")}/ws/admin`));
  opened.onopen = () => {
    opened.onclose = () => onEvent("changed");
    onEvent("changed");
  };
  opened.onmessage = ({ data }: MessageEvent<string>) => {
    const { type } = JSON.parse(data) as { type: string };
    if (type !== "pong") onEvent(type);
  };
  const onSilent = (): void => {
    stopListening();
    onEvent("changed");
  };
  watch(opened, onSilent, { everyMs: 5000, withinMs: 4000 });
}

export function stopListening(): void {
  if (!socket) return;
  socket.onopen = socket.onclose = socket.onmessage = null;
  socket.close();
  socket = socketSession = undefined;
}
