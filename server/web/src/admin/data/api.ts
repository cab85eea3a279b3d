import { noteServerTime } from "./store/age.ts";
import { aboutLeader } from "./words.ts";

/** A request that did not get this server's own success. */
export class Failure extends Error {
  constructor(
    /** The server's error code, "on_hold" for a pass that may work again, or "offline", "no_answer" or "intercepted" when the server itself did not answer. */
    readonly code: string,
    message: string,
    readonly status = 0,
    /** How long the reply asked us to stay away. */
    readonly retryAfterMs = 0,
    /** The field of the request that was wrong, if the server named one. */
    readonly field?: string,
  ) {
    super(message);
  }

  /** Whether the session or the pass has ended for good. */
  get signedOut(): boolean {
    return this.code === "unauthorized";
  }

  /** Whether the server was out of reach, so that any other request would fail too. */
  get unreachable(): boolean {
    return ["offline", "no_answer", "intercepted", "gateway"].includes(this.code);
  }
}

export interface Call<T> {
  method?: "POST" | "PUT" | "PATCH" | "DELETE";
  body?: unknown;
  headers?: Record<string, string>;
  /** A field of the reply, which tells it from a captive portal's. Without one, the reply may be empty. */
  expect?: keyof T & string;
  timeoutMs?: number;
}

const timeoutMs = 20_000;
const longestRetryAfterMs = 300_000;

export function intercepted(): Failure {
  return new Failure("intercepted", "The server was not reached. This Wi-Fi may want you to log in first, or try mobile data.");
}

function parse(content: ArrayBuffer): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(new TextDecoder().decode(content));
    return typeof value === "object" && value !== null ? (value as Record<string, unknown>) : undefined;
  } catch {
    return undefined;
  }
}

const answerListeners = new Set<() => void>();

/** Calls back each time that a request succeeds, until the function that it returns is called. */
export function onAnswer(listener: () => void): () => void {
  answerListeners.add(listener);
  return () => answerListeners.delete(listener);
}

/** Whether the last request got no reply at all. */
export let outOfReach = false;

/** Returns a whole reply, whoever it is from. */
async function exchange<T>(path: string, call: Call<T>): Promise<{ reply: Response; content: ArrayBuffer }> {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), call.timeoutMs ?? timeoutMs);
  try {
    const reply = await fetch(path, {
      method: call.method,
      headers: call.body === undefined ? call.headers : { "Content-Type": "application/json", ...call.headers },
      body: JSON.stringify(call.body),
      redirect: "manual",
      signal: abort.signal,
    });
    outOfReach = false;
    return { reply, content: await reply.arrayBuffer() };
  } catch {
    outOfReach = true;
    // A browser knows for certain only that it has no network.
    throw navigator.onLine
      ? new Failure("no_answer", "The server did not answer. It may be down, or the signal too weak.")
      : new Failure("offline", "There is no connection to the server.");
  } finally {
    clearTimeout(timer);
  }
}

function failureOf({ ok, status, headers }: Response, body?: Record<string, unknown>): Failure {
  const wait = Math.min(Number(headers.get("Retry-After")) * 1000 || 0, longestRetryAfterMs);
  if (!ok && typeof body?.error === "string" && /^[a-z_]+$/.test(body.error) && typeof body.message === "string") {
    // Only a 401 that names a field is final.
    if (status === 401 && !body.field) return new Failure("on_hold", body.message, status);
    const message = status === 401 ? "Your session has ended. Sign in, then try again." : aboutLeader(body.message);
    return new Failure(body.error, message, status, wait, typeof body.field === "string" ? body.field : undefined);
  }
  if (status === 408 || status === 429 || (status >= 500 && status !== 511)) return new Failure("gateway", "The server is not answering properly.", status, wait);
  return intercepted();
}

/** Makes one request, and throws a Failure unless the server itself reports success. */
export async function request<T>(path: string, call: Call<T>): Promise<T> {
  const { reply, content } = await exchange(path, call);
  const body = parse(content);
  if (!reply.ok || !(call.expect ? body && call.expect in body : body || reply.status === 204)) throw failureOf(reply, body);
  noteServerTime(reply.headers.get("Date"));
  for (const listener of answerListeners) listener();
  return body as T;
}

/** Fetches a file of this type whole, under the name that the server gives it. */
export async function requestFile(path: string, type: string, call: Call<unknown> = {}): Promise<File> {
  const { reply, content } = await exchange(path, { timeoutMs: 6 * timeoutMs, ...call });
  if (!reply.ok || !reply.headers.get("Content-Type")?.startsWith(type)) throw failureOf(reply, parse(content));
  const disposition = reply.headers.get("Content-Disposition") ?? "";
  const encoded = /filename\*=utf-8''([^;]+)/i.exec(disposition)?.[1];
  const name = encoded ? decodeURIComponent(encoded) : /filename="?([^";]+)/.exec(disposition)?.[1];
  return new File([content], name ?? "patrolsync", { type });
}

/** Makes a Failure of anything thrown. Besides requests, only storage can fail. */
export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  console.error(error);
  return new Failure("storage", "This phone could not use its storage. Free some space, then open the app again.");
}

export const sectionPath = (sectionId: number, rest: string): string => `/api/admin/sections/${sectionId}/${rest}`;
