import { isObject, isScores, readReasons, type Reasons, type Scores } from "./scores.ts";

const clientId = "patrolsync-web-board";
const timeout = 20_000;

/** A failed request. `code` is the server's own, or empty if it was not the server that answered. */
export interface Failure {
  ok: false;
  code: string;
  message: string;
  field: string;
  /** In milliseconds, as are all times here. */
  retryAfter: number;
}

export type Result<T> = ({ ok: true } & T) | Failure;

export interface Grant {
  deviceCode: string;
  userCode: string;
  uri: string;
  /** By Date.now(). */
  expiresAt: number;
  interval: number;
}

const unanswered: Failure = { ok: false, code: "", message: "", field: "", retryAfter: 0 };

const text = (value: unknown) => (typeof value === "string" ? value : "");

async function call(path: string, init: RequestInit): Promise<Result<{ body: Record<string, unknown>; sentAt: number }>> {
  const abort = new AbortController();
  const deadline = setTimeout(() => abort.abort(), timeout);
  try {
    const reply = await fetch(path, { ...init, cache: "no-store", redirect: "error", signal: abort.signal });
    const body: unknown = await reply.json();
    if (!isObject(body)) return unanswered;
    if (reply.ok) return { ok: true, body, sentAt: Date.parse(reply.headers.get("Date") ?? "") };
    return { ok: false, code: text(body.error), message: text(body.message), field: text(body.field), retryAfter: 1000 * Number(reply.headers.get("Retry-After")) || 0 };
  } catch {
    return unanswered;
  } finally {
    clearTimeout(deadline);
  }
}

const post = (path: string, form: Record<string, string> = {}) =>
  call(path, { method: "POST", body: new URLSearchParams({ client_id: clientId, ...form }) });

export async function authorize(): Promise<Result<Grant>> {
  const reply = await post("/device/authorize");
  if (!reply.ok) return reply;
  const { device_code, user_code, verification_uri, expires_in, interval } = reply.body;
  if (!text(device_code)) return unanswered;
  return {
    ok: true,
    deviceCode: text(device_code),
    userCode: text(user_code),
    uri: text(verification_uri),
    expiresAt: Date.now() + 1000 * (Number(expires_in) || 600),
    interval: 1000 * (Number(interval) || 5),
  };
}

export async function fetchToken(grant: Grant): Promise<Result<{ token: string }>> {
  const reply = await post("/device/token", { grant_type: "urn:ietf:params:oauth:grant-type:device_code", device_code: grant.deviceCode });
  if (!reply.ok) return reply;
  const token = text(reply.body.access_token);
  return token ? { ok: true, token } : unanswered;
}

export interface Fetched {
  scores: Scores;
  reasons: Reasons;
  stale: boolean;
  /** What a leader must do before OSM can be read again, if anything. */
  notice: string;
  /** These two are by the server's clock alone, since a television's is often wrong. */
  age: number;
  freshFor: number;
}

export async function fetchScores(token: string): Promise<Result<Fetched>> {
  const reply = await call("/api/v1/patrols", { headers: { Authorization: `Bearer ${token}` } });
  if (!reply.ok) return reply;
  const { body, sentAt } = reply;
  if (!isScores(body)) return unanswered;
  const stale = body.stale === true;
  return {
    ok: true,
    scores: { section: body.section, patrols: body.patrols, settings: body.settings, display: body.display },
    reasons: readReasons(body.reasons),
    stale,
    notice: text(body.notice),
    age: (stale && sentAt - Date.parse(text(body.cached_at))) || 0,
    freshFor: Date.parse(text(body.cache_expires_at)) - sentAt || Infinity,
  };
}
