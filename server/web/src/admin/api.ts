/** A request that did not get this server's own success. */
export class Failure extends Error {
  constructor(
    /** The server's error code, or "offline" or "intercepted" when the server itself did not answer. */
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

  /** Whether the server was out of reach, so that any other request would fail too. */
  get unreachable(): boolean {
    return this.code === "offline" || this.code === "intercepted" || this.code === "gateway";
  }
}

export interface Call<T> {
  method?: "POST" | "PUT" | "PATCH" | "DELETE";
  body?: unknown;
  headers?: Record<string, string>;
  /** A field of the reply, which tells it from a captive portal's. Without one, the reply may be empty. */
  expect?: keyof T & string;
}

const timeoutMs = 20_000;
const longestRetryAfterMs = 300_000;

export function intercepted(): Failure {
  return new Failure("intercepted", "Something else answered in the server's place. This Wi-Fi may want you to log in.");
}

function parse(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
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

/** Makes one request, and throws a Failure unless the server itself reports success. */
export async function request<T>(path: string, call: Call<T>): Promise<T> {
  const abort = new AbortController();
  const timer = setTimeout(() => abort.abort(), timeoutMs);
  let reply: Response, text: string;
  try {
    reply = await fetch(path, {
      method: call.method,
      headers: call.body === undefined ? call.headers : { "Content-Type": "application/json", ...call.headers },
      body: JSON.stringify(call.body),
      redirect: "manual",
      signal: abort.signal,
    });
    text = await reply.text();
  } catch {
    throw new Failure("offline", "There is no connection to the server.");
  } finally {
    clearTimeout(timer);
  }

  const body = parse(text);
  if (reply.ok && (call.expect ? body && call.expect in body : body || reply.status === 204)) {
    for (const listener of answerListeners) listener();
    return body as T;
  }
  const wait = Math.min(Number(reply.headers.get("Retry-After")) * 1000 || 0, longestRetryAfterMs);
  if (!reply.ok && typeof body?.error === "string" && /^[a-z_]+$/.test(body.error) && typeof body.message === "string") {
    throw new Failure(body.error, body.message, reply.status, wait, typeof body.field === "string" ? body.field : undefined);
  }
  if (reply.status === 408 || reply.status === 429 || (reply.status >= 500 && reply.status !== 511)) {
    throw new Failure("gateway", "The server is not answering properly.", reply.status, wait);
  }
  throw intercepted();
}

/** Makes a Failure of anything thrown. Besides requests, only storage can fail. */
export function asFailure(error: unknown): Failure {
  if (error instanceof Failure) return error;
  console.error(error);
  return new Failure("storage", "This phone could not use its storage. Free some space, then open the app again.");
}

export const sectionPath = (sectionId: number, rest: string): string => `/api/admin/sections/${sectionId}/${rest}`;

/** The section of a leader's own teams, which never reach OSM. */
export const gameSection = 0;
