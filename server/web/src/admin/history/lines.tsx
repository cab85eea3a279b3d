// The list of awards, in a leader's History and in a helper's.
import { Fragment, type VNode } from "preact";
import { asLeader } from "../data/actions.ts";
import { ageOf } from "../data/store/age.ts";
import type { Account, Change } from "../data/store/db.ts";
import { merge } from "../data/store/pack.ts";
import { changeId, changesOf, undoChange } from "../data/store/undo.ts";
import type { Row } from "../data/rows.ts";
import { unsent, type State } from "../data/state.ts";
import { sender } from "../data/sync.ts";
import { clock, day, listChanges, signed } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Note } from "./note.tsx";
import { Icon, Problem, type IconName } from "../ui/parts.tsx";

/** A line of the history, whether its award is on the phone or on the server. */
export interface Item extends Change {
  id: string;
  at: number;
  who: string;
  icon: IconName;
  where: string;
  undone?: boolean;
  /** Stores the undo, if the award can have one. */
  undo?: (account: Account) => Promise<void>;
  /** Blanks the note, if that is a leader's own words and on the server. */
  blank?: () => Promise<void>;
}

/** Newest first. Taps that are still gathering have their Undo in the dock. */
export function phoneItems(s: State, sectionId: number): Item[] {
  const place = { who: s.account?.name ?? "", icon: "phone", where: "On this phone" } as const;
  const queued = unsent(s)
    .filter((entry) => entry.sectionId === sectionId)
    .flatMap((entry) =>
      changesOf(entry).map((change, i): Item => {
        const item = { ...change, ...place, id: changeId(entry, i), at: Date.now() - ageOf(entry.made) };
        return entry.undo ? { ...item, note: `Undo of ${signed(-change.points)}` } : { ...item, undo: (account) => undoChange(account, entry, i) };
      }),
    );
  return [...queued, ...merge(s.taps.filter((tap) => tap.sectionId === sectionId)).map((tap) => ({ ...tap, ...place, at: tap.made.at }))].reverse();
}

function Line({ item, row, undone }: { item: Item; row?: Row; undone: boolean }): VNode {
  const action = useAction();
  const { undo } = item;
  return (
    <li class="award">
      <b class={`amount ${row?.colour ?? "white"}`}>{signed(item.points)}</b>
      <div>
        <b>{row?.name ?? item.patrolName}</b> {item.blank ? <Note note={item.note} blank={item.blank} /> : item.note}
        <small>{[clock(item.at), item.who].filter(Boolean).join(" · ")}</small>
        <small>
          <Icon name={item.icon} /> {item.where}
        </small>
        <Problem text={action.error} />
      </div>
      {undone && <small>Undone</small>}
      {!undone && row && undo && (
        <Button
          action={action}
          aria-label={`Undo ${signed(item.points)} ${row.name}`}
          onClick={() => action.run(() => asLeader(undo).then(() => void sender.run()), `Undone: ${listChanges([item])}`)}
        >
          Undo
        </Button>
      )}
    </li>
  );
}

/** `undoing` has the ids of the items whose undo has been asked for. */
export const Lines = ({ items, rows, undoing }: { items: Item[]; rows: Row[]; undoing: Set<string> }): VNode => (
  <ul>
    {items.map((item, i) => (
      <Fragment key={item.id}>
        {(i === 0 || day(items[i - 1]?.at ?? 0) !== day(item.at)) && <li class="day">{day(item.at)}</li>}
        <Line item={item} row={rows.find(({ id }) => id === item.patrolId)} undone={Boolean(item.undone) || undoing.has(item.id)} />
      </Fragment>
    ))}
  </ul>
);
