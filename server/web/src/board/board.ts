import { serverNow } from "../common/clock.ts";
import { secondsLeft } from "../common/countdown.ts";
import { authorize, fetchScores, fetchToken, type Grant } from "./api.ts";
import { Pushes } from "./socket.ts";
import { forget, load, loadGrant, save, saveGrant, type Kept } from "./storage.ts";
import { timerIn } from "./timer.ts";
import { afterFetch, explain, type Show, type View } from "./view.ts";
import { Alarm, Backoff, sleep } from "./waiting.ts";

/** Asking this often keeps the scores up to date where a proxy lets no socket through. The server answers from its cache. */
const longestWait = 30_000;
const shortestWait = 5000;
/** A burst of pushes makes one request in this time. */
const fetchGap = 100;

/** Pairs, shows scores until unpaired, and so on for ever. */
export async function runBoard(show: Show): Promise<never> {
  const alarm = new Alarm();
  addEventListener("online", alarm.ring);
  addEventListener("offline", alarm.ring);
  for (;;) {
    const kept = load() ?? { token: await pair(show, alarm) };
    save(kept);
    await follow(kept, show, alarm);
    forget(kept.token);
  }
}

async function pair(show: Show, alarm: Alarm): Promise<string> {
  const backoff = new Backoff();
  show({});
  for (;;) {
    const earlier = loadGrant();
    const grant = earlier ? { ...earlier, ok: true as const } : await authorize();
    if (grant.ok) {
      backoff.reset();
      saveGrant(grant);
      const token = await awaitApproval(grant, show, !earlier);
      saveGrant(null);
      if (token) return token;
    } else {
      show({ trouble: explain(grant) });
      await alarm.sleep(grant.retryAfter + backoff.next());
    }
  }
}

/**
 * Shows the code. Returns the token, or undefined once the code is of no more use.
 * A code from before a reload is not `live` until the server has said that it still is.
 */
async function awaitApproval(grant: Grant, show: Show, live: boolean): Promise<string | undefined> {
  const pairing = { code: grant.userCode, uri: grant.uri };
  let interval = grant.interval;
  if (live) show({ pairing });
  for (let wait = live ? interval : 0; ; wait = interval) {
    await sleep(wait);
    const reply = await fetchToken(grant);
    if (reply.ok) return reply.token;
    if (reply.code === "access_denied" || reply.code === "expired_token") return undefined;
    // RFC 8628, section 3.5. The first poll after a reload may be early, and says nothing about the pace.
    if (reply.code === "slow_down" && live) interval += 5000;
    const waiting = reply.code === "authorization_pending" || reply.code === "slow_down";
    // The code may have been approved during an outage, so it is hidden when its time is up but still polled for.
    live = waiting || (live && Date.now() < grant.expiresAt);
    show({ pairing: live ? pairing : undefined, trouble: waiting ? undefined : explain(reply) });
  }
}

/** Shows scores and the timer. Returns when the board is unpaired. */
async function follow({ token, snapshot, timer }: Kept, show: Show, alarm: Alarm): Promise<void> {
  let view: View = {};
  const update = (change: View) => show((view = { ...view, ...change }));
  const keep = () => save({ token, snapshot: view.snapshot, timer: view.timer });
  update({ snapshot, timer, trouble: snapshot && { title: "Connecting" } });

  const pushes = new Pushes(
    token,
    (event) => {
      if (event.type === "refresh-scores" || event.type === "disconnect") alarm.ring();
      else if (String(event.type).startsWith("timer-")) {
        update({ timer: timerIn(event) });
        keep();
      } else if (secondsLeft(view.timer ?? {}, serverNow())) {
        // The pong may have corrected the clock that is kept with the timer.
        keep();
      }
    },
    alarm.ring,
  );
  // performance.now() may stand still while a tablet sleeps, and a new socket learns the time again.
  const onShown = () => document.hidden || pushes.connect();
  document.addEventListener("visibilitychange", onShown);
  pushes.connect();

  const backoff = new Backoff();
  let wasOffline = false;
  for (;;) {
    const reply = await fetchScores(token);
    if (!reply.ok && reply.code === "unauthorized") break;
    const shown = view.snapshot;
    update(afterFetch(reply, shown));
    if (reply.ok) backoff.reset();
    const wait = reply.ok ? Math.min(Math.max(reply.freshFor + 1000, shortestWait), longestWait) : Math.min(reply.retryAfter, 3_600_000) + backoff.next();
    if (view.snapshot !== shown) keep();

    const offline = !reply.ok && !reply.code;
    // The old socket may be dead without knowing it, or in the middle of a long backoff.
    if (wasOffline && !offline) pushes.connect();
    wasOffline = offline;
    await sleep(fetchGap);
    await alarm.sleep(wait);
  }
  document.removeEventListener("visibilitychange", onShown);
  pushes.close();
}
