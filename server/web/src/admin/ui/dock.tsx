// What stays above the navigation on every screen.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { report, undo } from "../actions.ts";
import type { Entry } from "../data/db.ts";
import { dismissRefused, retryRefused } from "../data/outbox.ts";
import { merge } from "../data/pack.ts";
import { rowsOf } from "../rows.ts";
import { notify, type State } from "../state.ts";
import { sender } from "../sync.ts";
import { count, listChanges, moment } from "../words.ts";
import { AwardSheet } from "./award.tsx";

function Refusal({ entry }: { entry: Entry }): VNode {
  return (
    <div class="card warn" role="alert">
      <p>
        <b>Refused: {listChanges(entry.changes)}</b>
        <small>
          From {moment(entry.at)}. {entry.refusal} {entry.tries > 1 && "An earlier try may have got through: check History."}
        </small>
      </p>
      <div class="buttons">
        <button onClick={() => void retryRefused(entry).then(() => sender.run(), report)}>Try again</button>
        <button onClick={() => void dismissRefused(entry).catch(report)}>Dismiss</button>
      </div>
    </div>
  );
}

/** Names the leaders whose awards wait for them on this phone. */
export function LeftBehind({ entries }: { entries: Entry[] }): VNode | null {
  if (entries.length === 0) return null;
  const names = [...new Set(entries.map((entry) => entry.userName))].join(" and ");
  return (
    <p class="card warn">
      This phone holds {count(entries.flatMap((entry) => entry.changes).length, "unsent award")} until {names} signs in here.
    </p>
  );
}

export function Dock({ s, awarding }: { s: State; awarding: boolean }): VNode {
  const [open, setOpen] = useState(false);
  const rows = rowsOf(s) ?? [];
  const gathered = listChanges(merge(s.taps)) || "No change";
  const last = s.taps.at(-1);
  return (
    <aside class="dock" aria-label="Your awards">
      <div class="notices">
        {s.entries.map((entry) => entry.refusal && <Refusal key={entry.key} entry={entry} />)}
        <LeftBehind entries={s.othersEntries} />
        {s.notice && (
          <div class="card warn line" role="alert">
            <p>{s.notice}</p>
            <button onClick={() => notify()}>OK</button>
          </div>
        )}
      </div>
      <div role="status">
        {s.toast && <p class="toast">{s.toast}</p>}
        {last && <span class="unseen">{gathered}</span>}
      </div>
      {last && (
        <div class="gathering">
          <span>{gathered}</span>
          <button onClick={undo}>Undo</button>
          <i key={last.id} />
        </div>
      )}
      {!last && awarding && rows.length > 0 && (
        <button class="other" onClick={() => setOpen(true)}>
          Other amount or reason…
        </button>
      )}
      {open && <AwardSheet rows={rows} onClose={() => setOpen(false)} />}
    </aside>
  );
}
