// The list of awards, in a leader's History and in a helper's.
import { Fragment, type VNode } from "preact";
import { useState } from "preact/hooks";
import { asLeader } from "../data/actions.ts";
import { endBurst } from "../data/burst.ts";
import { ageOf } from "../data/store/age.ts";
import type { Account, Change } from "../data/store/db.ts";
import { changeId, changesOf, undoChanges } from "../data/store/undo.ts";
import type { Row } from "../data/rows.ts";
import { unsent, type State } from "../data/state.ts";
import { clock, day, figure, listChanges, signed } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { byBurst } from "./bursts.ts";
import { Note } from "./note.tsx";
import { Icon, Problem, type IconName } from "../ui/parts.tsx";

/** A line of the history, whether its award is on the phone or on the server. */
export interface Item extends Change {
  id: string;
  at: number;
  who: string;
  icon: IconName;
  where: string;
  /** The patrol's totals before and after it, and what else is known of it. They follow `where`. */
  totals?: [number, number];
  more?: string;
  /** Whether it takes another award back. */
  undoes?: boolean;
  undone?: boolean;
  /** Stores the undo, if the award can have one. `belowZero` says that the leader has agreed to a negative total. */
  undo?: (account: Account, belowZero: boolean) => Promise<void>;
  /** Blanks the note, if that is a leader's own words and on the server. */
  blank?: () => Promise<void>;
}

/** Newest first. */
export function phoneItems(s: State, sectionId: number): Item[] {
  const place = { who: s.account?.name ?? "", icon: "phone", where: "On this phone" } as const;
  return unsent(s)
    .filter((entry) => entry.sectionId === sectionId)
    .flatMap((entry) =>
      changesOf(entry).map((change, i): Item => {
        const item = { burst: entry.burst, ...change, ...place, id: changeId(entry, i), at: Date.now() - ageOf(entry.made) };
        if (entry.undo) return { ...item, undoes: true, note: `Undo of ${signed(-change.points)}` };
        return { ...item, undo: (account) => undoChanges(account, sectionId, [{ ...change, id: item.id, burst: item.burst }]) };
      }),
    )
    .reverse();
}

function Line({ item, row }: { item: Item; row?: Row }): VNode {
  const action = useAction();
  const [asking, setAsking] = useState(false);
  const { totals, undone } = item;
  const undo = undone ? undefined : item.undo;
  const left = (row?.total ?? 0) - item.points;
  // The total has probably been set back in OSM. If this phone does not know of that yet, the server asks.
  const belowZero = item.icon === "done" && left < 0 && left + item.points >= 0;
  function takeBack(): void {
    setAsking(false);
    if (undo) action.run(() => asLeader((account) => undo(account, belowZero)).then(endBurst), `Undone: ${listChanges([item])}`);
  }
  return (
    <li class="award">
      <b class={`amount ${row?.colour ?? "white"}`}>{signed(item.points)}</b>
      <div>
        <b>{row?.name ?? item.patrolName}</b> {item.blank ? <Note note={item.note} blank={item.blank} /> : item.note}
        <small>{[clock(item.at), item.who].filter(Boolean).join(" · ")}</small>
        <small>
          <Icon name={item.icon} /> {[item.where, totals?.map(figure).join(" → "), item.more].filter(Boolean).join(" · ")}
        </small>
        <Problem text={action.error} />
        {asking && undo && belowZero && (
          <div class="stack">
            <Problem text={`The total is now ${figure(left + item.points)}, so this would take it to ${figure(left)}.`} />
            <button class="danger" onClick={takeBack}>
              Yes, undo it
            </button>
          </div>
        )}
      </div>
      {undone && <small>Undone</small>}
      {row && undo && (
        <Button action={action} aria-label={asking ? undefined : `Undo ${signed(item.points)} ${row.name}`} onClick={() => (asking || belowZero ? setAsking(!asking) : takeBack())}>
          {asking ? "Cancel" : "Undo"}
        </Button>
      )}
    </li>
  );
}

/** `undoing` has the ids of the items whose undo has been asked for. */
export const Lines = ({ items, rows, undoing }: { items: Item[]; rows: Row[]; undoing: Set<string> }): VNode => (
  <ul>
    {byBurst(items.map((item) => ({ ...item, undone: Boolean(item.undone) || undoing.has(item.id) }))).map((item, i, lines) => (
      <Fragment key={item.id}>
        {(i === 0 || day(lines[i - 1]?.at ?? 0) !== day(item.at)) && <li class="day">{day(item.at)}</li>}
        <Line item={item} row={rows.find(({ id }) => id === item.patrolId)} />
      </Fragment>
    ))}
  </ul>
);
