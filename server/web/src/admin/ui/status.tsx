// The header's line on where the leader's awards are. Its height is fixed, so
// that news never moves a button from under a thumb.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { readOSM } from "../actions.ts";
import { gameSection, type Failure } from "../api.ts";
import type { Account } from "../data/db.ts";
import { opensOffline } from "../install.ts";
import { onPhone } from "../rows.ts";
import { signedOut, snapshotOf, unsent, type State } from "../state.ts";
import { count, moment, nextTry } from "../words.ts";
import { useAction } from "./action.tsx";
import { Icon, Problem, Sheet, type IconName } from "./parts.tsx";

const inBrief: Record<string, string> = {
  offline: "No connection.",
  intercepted: "This Wi-Fi wants a login.",
  rate_limited: "OSM is limiting requests.",
  confirming: "Checking OSM's total.",
  service_blocked: "OSM has blocked this app.",
  osm_unavailable: "OSM is not answering.",
  points_unreadable: "OSM has no total for a patrol.",
  no_term: "No term has started in OSM.",
  internal_error: "The server had a fault.",
  storage: "This phone's storage failed.",
};

const brief = (failure: Failure): string => (failure.status === 429 ? "The server is busy." : (inBrief[failure.code] ?? "The server is not answering."));

interface Summary {
  tone: "good" | "busy" | "warn";
  icon: IconName;
  title: string;
  detail: string;
  link?: { text: string; href: string };
}

function summarise(s: State, { pendingWrites, pending, needsAttention, needsLogin }: Account): Summary {
  const phone = onPhone(s).length;
  const waiting = `${count(phone + pendingWrites, "award")} waiting`;
  const any = phone + pendingWrites > 0;
  const warning = { tone: "warn", icon: "warning" } as const;
  if (signedOut(s) || needsLogin) {
    const title = signedOut(s) ? "Your session has ended" : "OSM ended your login";
    return { ...warning, title, detail: any ? `${waiting} for you` : "You can still award points", link: { text: "Sign in", href: "/admin/login" } };
  }
  const link = needsAttention > 0 ? { text: `Check ${needsAttention}`, href: "#history" } : undefined;
  if (s.storageFailure) return { ...warning, title: brief(s.storageFailure), detail: "Free some space, then open the app again." };
  if (s.sendFailure && unsent(s).length > 0) return { tone: "warn", icon: "phone", title: waiting, detail: brief(s.sendFailure) + nextTry(s.nextSendAt), link };
  if (phone > 0) return { tone: "busy", icon: "phone", title: waiting, detail: `${s.linkFailure ? brief(s.linkFailure) : ""} Saved on this phone.`, link };
  if (s.linkFailure) return { ...warning, title: any ? waiting : "Offline", detail: `${brief(s.linkFailure)} You can still award.`, link };
  if (pendingWrites > 0) {
    const why = inBrief[pending?.reason ?? ""];
    return { tone: why ? "warn" : "busy", icon: "server", title: waiting, detail: (why ?? "Safe on the server.") + nextTry(pending?.until), link };
  }
  if (link) return { ...warning, title: `${count(needsAttention, "award")} to check`, detail: "OSM may not have the points.", link };
  if (s.entries.length > 0) return { ...warning, title: "Some points were refused", detail: "The reason is below." };
  const { fetchedAt, stale, patrols } = snapshotOf(s) ?? {};
  if (s.sectionId === gameSection) return { tone: "good", icon: "done", title: "All saved", detail: "Game points never go to OSM." };
  if (!fetchedAt) return { tone: "good", icon: "done", title: "Nothing waiting", detail: "No totals from OSM yet." };
  if (stale || s.scoresFailure) return { ...warning, title: "Totals may be out of date", detail: `OSM was last read ${moment(fetchedAt)}.` };
  const others = patrols?.some((patrol) => patrol.hasPending);
  return { tone: "good", icon: "done", title: others ? "All yours are in OSM" : "All in OSM", detail: `Last read ${moment(fetchedAt)}.` };
}

function Details({ s, account, onClose }: { s: State; account: Account; onClose: () => void }): VNode {
  const action = useAction();
  const phone = onPhone(s).length;
  const fetchedAt = snapshotOf(s)?.fetchedAt;
  const why = signedOut(s) ? "They go when you sign in." : s.sendFailure ? s.sendFailure.message + nextTry(s.nextSendAt) : "They go in a moment.";
  const lastRead = s.scoresFailure?.message ?? (fetchedAt ? `Totals last read ${moment(fetchedAt)}.` : "Not read yet.");
  const stages: [IconName, string, string][] = [
    ["phone", `On this phone: ${phone}`, phone > 0 ? `${why} They are kept if you close the app.` : "Nothing is waiting to be sent."],
    ["server", `On the server: ${account.pendingWrites}`, account.pending?.message ?? "Nothing of yours is waiting for OSM."],
    ["done", "In OSM", s.sectionId === gameSection ? "Game points never go to OSM." : lastRead],
  ];
  return (
    <Sheet title="Where your awards are" onClose={onClose} onSubmit={() => action.run(readOSM)}>
      <ol class="stages">
        {stages.map(([icon, title, text]) => (
          <li key={icon}>
            <Icon name={icon} />
            <p>
              <b>{title}</b>
              <small>{text}</small>
            </p>
          </li>
        ))}
      </ol>
      {!opensOffline && <small>This address is not https, so the app needs a connection to open. Once open, it works without one.</small>}
      <Problem text={action.error} />
      {s.sectionId !== gameSection && <button aria-disabled={action.busy}>Read OSM again now</button>}
    </Sheet>
  );
}

export function Status({ s, account }: { s: State; account: Account }): VNode {
  const [open, setOpen] = useState(false);
  const { tone, icon, title, detail, link } = summarise(s, account);
  return (
    <div class={`status ${tone}`}>
      <button class="summary" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        <Icon name={icon} />
        <span>
          <b>{title}</b>
          <small>{detail}</small>
        </span>
        {!link && <Icon name="more" />}
      </button>
      <span class="unseen" role="status">
        {title}
      </span>
      {link && (
        <a class="button primary" href={link.href}>
          {link.text}
        </a>
      )}
      {open && <Details s={s} account={account} onClose={() => setOpen(false)} />}
    </div>
  );
}
