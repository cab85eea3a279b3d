// The header's line on where the leader's awards are. Its height is fixed, so
// that news never moves a button from under a thumb.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { readOSM, report } from "../data/actions.ts";
import { type Failure } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import { byQuestion, titleOf, toCheck } from "../data/awards.ts";
import { confirm } from "../data/store/account.ts";
import type { Account } from "../data/store/db.ts";
import { opensOffline } from "../data/install.ts";
import { onPhone } from "../data/rows.ts";
import { passEnded, passOnHold, sectionRefusal, signedOut, snapshotOf, unsent, waitingGrants, type State } from "../data/state.ts";
import { aboutLeader, count, moment, nextTry } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Icon, Problem, Sheet, type IconName } from "../ui/parts.tsx";
import { SignInButton } from "../ui/sign-in.tsx";

const inBrief: Record<string, string> = {
  offline: "No connection.",
  no_answer: "No answer from the server.",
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
  /** What the leader can do about it. */
  button?: VNode;
}

function whyCheck(s: State): string {
  if (waitingGrants(s).length > 0) return "Passes or links are on hold too.";
  const statuses = new Set(toCheck(s).map(({ status }) => status));
  if (statuses.size !== 1) return "Tap Check to answer.";
  return statuses.has("failed") ? "The points are not in OSM." : "OSM may not have the points.";
}

function summarise(s: State, account: Account): Summary {
  const { pendingWrites, pending, needsAttention, needsLogin } = account;
  const phone = onPhone(s).length;
  const waiting = `${count(phone + pendingWrites, "award")} waiting`;
  const any = phone + pendingWrites > 0;
  const warning = { tone: "warn", icon: "warning" } as const;
  if (account.unconfirmed) {
    const button = (
      <button class="primary" onClick={() => void confirm(account).catch(report)}>
        Yes
      </button>
    );
    return { ...warning, title: `Are you ${account.name}?`, detail: s.linkFailure ? "If not, wait for signal." : "Checking who is signed in…", button };
  }
  if (passEnded(s)) return { ...warning, title: "Your pass has ended", detail: phone > 0 ? `${count(phone, "award")} not sent` : "Nothing is left to send." };
  if (passOnHold(s)) return { ...warning, title: "Your pass is on hold", detail: phone > 0 ? `${waiting}. Ask a leader.` : "Ask a leader. You can still award." };
  if (account.pass && needsLogin) return { ...warning, title: `${account.pass.madeBy} must sign in again`, detail: phone > 0 ? `${waiting}. Tell them.` : "Tell them. You can still award." };
  if (signedOut(s) || needsLogin) {
    const title = signedOut(s) ? "Your session has ended" : "OSM ended your login";
    return { ...warning, title, detail: any ? `${waiting} for you` : "You can still award points", button: <SignInButton text="Sign in" /> };
  }
  const checks = needsAttention + waitingGrants(s).length;
  const button = checks > 0 ? <a class="button primary" href="#/check">{`Check ${checks}`}</a> : undefined;
  // Beside a button, a narrow phone has room for one sentence.
  const tell = (why: string, more: string): string => (button && why ? why : why + more);
  if (s.storageFailure) return { ...warning, title: brief(s.storageFailure), detail: "Free some space, then open the app again." };
  if (s.sendFailure && unsent(s).length > 0) return { tone: "warn", icon: "phone", title: waiting, detail: tell(brief(s.sendFailure), nextTry(s.nextSendAt)), button };
  if (phone > 0) return { tone: "busy", icon: "phone", title: waiting, detail: tell(s.linkFailure ? brief(s.linkFailure) : "", " Saved on this phone."), button };
  if (s.linkFailure) return { ...warning, title: any ? waiting : s.linkFailure.code === "offline" ? "Offline" : "Cannot reach the server", detail: tell(brief(s.linkFailure), " You can still award."), button };
  if (s.slow) return { ...warning, title: any ? waiting : "Totals may be out of date", detail: tell("The connection is slow.", " You can still award."), button };
  if (pendingWrites > 0) {
    const why = inBrief[pending?.reason ?? ""];
    return { tone: why ? "warn" : "busy", icon: "server", title: waiting, detail: tell(why ?? "Safe on the server.", nextTry(pending?.until)), button };
  }
  if (button && needsAttention === 0) return { ...warning, title: "Passes or links on hold", detail: "The server was restored.", button };
  if (button) return { ...warning, title: `${count(needsAttention, "award")} to check`, detail: whyCheck(s), button };
  if (sectionRefusal(s) && !account.pass) return { ...warning, title: "No permission for this section", detail: "Ask your OSM admin, then sign in.", button: <SignInButton text="Sign in" /> };
  if (s.entries.length > 0) return { ...warning, title: "Some points were refused", detail: "The reasons are below." };
  const { fetchedAt, stale, patrols } = snapshotOf(s) ?? {};
  const others = patrols?.some((patrol) => patrol.hasPending);
  // A helper is not told what becomes of an award once the server has it.
  if (account.pass) {
    const detail = others ? "Some points are waiting for OSM." : stale || s.scoresFailure ? "Totals may be out of date." : "Nothing is left on this phone.";
    return { tone: "good", icon: "done", title: "All sent", detail };
  }
  const reminder = account.care?.backupDue ? <a class="button" href="#/server">Back up</a> : undefined;
  if (s.sectionId === gameSection) return { tone: "good", icon: "done", title: "All saved", detail: "Game points never go to OSM." };
  if (!fetchedAt) return { tone: "good", icon: "done", title: "Nothing waiting", detail: "No totals from OSM yet." };
  if (stale || s.scoresFailure || s.unrefreshed === fetchedAt) return { ...warning, title: "Totals may be out of date", detail: `OSM was last read ${moment(fetchedAt)}.` };
  return { tone: "good", icon: "done", title: others ? "All yours are in OSM" : "All in OSM", detail: `Last read ${moment(fetchedAt)}.`, button: reminder };
}

function Details({ s, account, onClose }: { s: State; account: Account; onClose: () => void }): VNode {
  const action = useAction();
  const phone = onPhone(s).length;
  const fetchedAt = snapshotOf(s)?.fetchedAt;
  const next = s.sendFailure ? s.sendFailure.message + nextTry(s.nextSendAt) : "They go in a moment.";
  const held = passOnHold(s) ? "They go when your pass works again." : next;
  const why = passEnded(s) ? "Your pass has ended, so show them to a leader." : signedOut(s) ? "They go when you sign in." : held;
  const kept = account.needsLogin
    ? `The server keeps what you have sent. OSM gets it once ${account.pass?.madeBy ?? ""}, who made your pass, signs in again.`
    : "The server keeps what you have sent, and the leaders see whether it reaches OSM.";
  const lastRead = s.scoresFailure?.message ?? (fetchedAt ? `Totals last read ${moment(fetchedAt)}.` : "Not read yet.");
  const stages: [IconName, string, string][] = [
    ["phone", `On this phone: ${phone}`, phone > 0 ? `${why} They are kept if you close the app.` : "Nothing is waiting to be sent."],
    account.pass
      ? ["server", "On the server", kept]
      : ["server", `On the server: ${account.pendingWrites}`, aboutLeader(account.pending?.message ?? "Nothing of yours is waiting for OSM.")],
    ["done", "In OSM", s.sectionId === gameSection ? "Game points never go to OSM." : lastRead],
  ];
  if (account.needsAttention > 0) {
    const titles = byQuestion(toCheck(s)).map(({ first, awards }) => titleOf(first, awards));
    stages.splice(2, 0, ["warning", `To check: ${account.needsAttention}`, titles.slice(0, 5).join(" · ") + (titles.length > 5 ? " …" : "")]);
  }
  return (
    <Sheet title="Where your awards are" onClose={onClose} onSubmit={() => action.run(() => readOSM().then(onClose), "These totals have just been read from OSM.")}>
      {passOnHold(s) && <p class="card warn">{s.linkFailure?.message} You can still award.</p>}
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
      {!opensOffline && <small>At this address the app needs a connection to open, so keep this page open. You can then award without one.</small>}
      <Problem text={action.error} />
      {s.sectionId !== gameSection && !account.pass && <Button action={action}>Read OSM again now</Button>}
    </Sheet>
  );
}

export function Status({ s, account }: { s: State; account: Account }): VNode {
  const [open, setOpen] = useState(false);
  const { tone, icon, title, detail, button } = summarise(s, account);
  return (
    <div class={`status ${tone}`}>
      <button class="summary" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        <Icon name={icon} />
        <span>
          <b>{title}</b>
          <small>{detail}</small>
        </span>
        {!button && <Icon name="more" />}
      </button>
      <span class="unseen" role="status">
        {title}
      </span>
      {button}
      {open && <Details s={s} account={account} onClose={() => setOpen(false)} />}
    </div>
  );
}
