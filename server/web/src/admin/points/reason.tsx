import type { VNode } from "preact";
import { useEffect } from "preact/hooks";
import { maxNoteLength } from "../data/store/pack.ts";
import { sameReason } from "../data/store/reasons.ts";
import { state, unsent, type State } from "../data/state.ts";
import { reasonChecker } from "../data/sync.ts";

const mostOffered = 4;

/** Returns the reasons last given in this tab's section, newest first, whether or not they have left the phone. */
function recentReasons(s: State): string[] {
  const here = ({ sectionId }: { sectionId: number }): boolean => sectionId === s.sectionId;
  const onPhone = unsent(s).filter(here).flatMap(({ changes }) => changes).reverse();
  const recent: string[] = [];
  for (const { note } of [...onPhone, ...(s.account?.reasons ?? []).filter(here)]) {
    if (note && recent.length < mostOffered && !recent.some((other) => sameReason(other, note))) recent.push(note);
  }
  return recent;
}

export function ReasonField({ value, onChange }: { value: string; onChange: (note: string) => void }): VNode {
  const recent = recentReasons(state);
  useEffect(() => void reasonChecker.run(), []);
  return (
    <>
      <label>
        Reason (optional)
        {/* The browser's own suggestions would outlast a sign-out, and a note that has been blanked. */}
        <input maxLength={maxNoteLength} autocomplete="off" value={value} onInput={(event) => onChange(event.currentTarget.value)} />
      </label>
      {recent.length > 0 && (
        <div class="reasons" role="group" aria-label="Recently given">
          {recent.map((note) => (
            <button key={note} type="button" aria-pressed={note === value} onClick={() => onChange(note)}>
              {note}
            </button>
          ))}
        </div>
      )}
    </>
  );
}
