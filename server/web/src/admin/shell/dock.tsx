// The strip above the navigation on every screen: notices, refused awards and Undo.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { report, undoLastAction } from "../data/actions.ts";
import { lastAction } from "../data/burst.ts";
import { gameSection } from "../data/game.ts";
import type { Entry } from "../data/store/db.ts";
import { dismissRefused, retryRefused } from "../data/store/outbox.ts";
import { changesOf } from "../data/store/undo.ts";
import { rowsOf } from "../data/rows.ts";
import { notify, sectionName, snapshotOf, toast, type State } from "../data/state.ts";
import { sender } from "../data/sync.ts";
import { listChanges, moment, signed } from "../data/words.ts";
import { AwardSheet } from "../points/award.tsx";

function Refusal({ s, entry }: { s: State; entry: Entry }): VNode {
  const { sectionId, refusal, refusalStatus, undo, tries } = entry;
  const teamGone = sectionId === gameSection && !snapshotOf(s, gameSection)?.patrols?.some(({ id }) => id === changesOf(entry)[0]?.patrolId);
  // A leader can be given a permission back. Any other refusal would only be repeated.
  const mayPass = refusalStatus === 403 && !teamGone;
  return (
    <div class="card warn" role="alert">
      <p>
        <b>Refused: {undo ? `undo of ${listChanges([undo.award])}` : listChanges(entry.changes)}</b>
        <small>
          {sectionName(s, sectionId)}, {moment(entry.made.at)}. {teamGone ? "The team has been deleted." : refusal}{" "}
          {tries > 1 && !teamGone && "An earlier try may have got through: check History."}
        </small>
      </p>
      <div class="buttons">
        {mayPass && <button onClick={() => void retryRefused(entry).then(() => sender.run(), report)}>Try again</button>}
        <button onClick={() => void dismissRefused(entry).catch(report)}>Dismiss</button>
      </div>
    </div>
  );
}

function Undo({ taps }: { taps: Entry["changes"] }): VNode {
  const [tap] = taps;
  if (!tap) return <div class="gathering idle">Nothing to undo</div>;
  return (
    <div class="gathering">
      <span id="last-action">
        {taps.every(({ points }) => points === tap.points) ? signed(tap.points) : "Points"} {taps.length > 1 ? `to ${taps.length} patrols` : tap.patrolName}
      </span>
      <button aria-describedby="last-action" aria-keyshortcuts="Control+Z Meta+Z" onClick={undoLastAction}>
        Undo
      </button>
      <i key={tap.id} />
    </div>
  );
}

export function Dock({ s, awarding }: { s: State; awarding: boolean }): VNode {
  const [open, setOpen] = useState(false);
  const rows = rowsOf(s) ?? [];
  const taps = lastAction(s).flatMap(({ changes }) => changes);
  const canAward = awarding && rows.length > 0;
  return (
    <aside class="dock" aria-label="Your awards">
      <div class="notices">
        {s.notice && (
          <div class="card warn line" role="alert">
            <p>{s.notice}</p>
            <button onClick={() => notify()}>OK</button>
          </div>
        )}
        {s.entries.map((entry) => entry.refusal && <Refusal key={entry.key} s={s} entry={entry} />)}
      </div>
      <div role="status">
        {s.toast && (
          <p class="toast" onClick={() => toast()}>
            {s.toast}
          </p>
        )}
        <span class="unseen">{listChanges(taps)}</span>
      </div>
      {(canAward || taps.length > 0) && (
        <div class="tools">
          {canAward && (
            <button class="other" disabled={Boolean(s.account?.unconfirmed)} onClick={() => setOpen(true)}>
              Other amount or reason…
            </button>
          )}
          <Undo taps={taps} />
        </div>
      )}
      {open && s.sectionId !== undefined && <AwardSheet sectionId={s.sectionId} rows={rows} onClose={() => setOpen(false)} />}
    </aside>
  );
}
