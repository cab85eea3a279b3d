// The read-only page that a link opens. It stores nothing, so it leaves alone a pairing that the same browser has.
import { fetchScores, type Fetched, type Result } from "./api.ts";
import { afterFetch, type Show, type View } from "./view.ts";
import { Alarm, Backoff } from "./waiting.ts";

/** A link has no socket. The server's limit on a link's requests allows for this pace. */
const askEvery = 10_000;

/** Returns the token in the page's address, without any full stop or bracket that a message put after it. */
export const linkToken = (): string | undefined => /^#link=(\w*)/.exec(location.hash)?.[1];

function viewAfter(reply: Result<Fetched>, before: View): View {
  if (!reply.ok && reply.code === "unauthorized") return { trouble: { title: "This link is on hold", advice: `${reply.message} This page keeps trying.` } };
  const view = afterFetch(reply, before.snapshot);
  // The server's own advice is for leaders.
  if (!reply.ok && reply.code && view.trouble) view.trouble.advice = "The scores will appear here when they are back.";
  return view;
}

/** Shows a link's scores until it ends. */
export async function runLink(token: string, show: Show): Promise<void> {
  const alarm = new Alarm();
  addEventListener("online", alarm.ring);
  document.addEventListener("visibilitychange", alarm.ring);
  const backoff = new Backoff();
  let view: View = {};
  show(view);
  for (;;) {
    // A phone in a pocket asks for nothing.
    while (document.hidden) await alarm.sleep(askEvery);
    const reply = await fetchScores(token);
    // Only a refusal that names a field is final.
    if (!reply.ok && reply.code === "unauthorized" && reply.field) break;
    view = viewAfter(reply, view);
    show(view);
    if (reply.ok) backoff.reset();
    await alarm.sleep(reply.ok ? askEvery : reply.retryAfter + backoff.next());
  }
  show({ trouble: { title: "This link has ended", advice: "Ask a leader for a new one." } });
}
