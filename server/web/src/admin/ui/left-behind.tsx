import type { VNode } from "preact";
import { report } from "../data/actions.ts";
import { updateAccount } from "../data/store/copies.ts";
import type { Entry, Origin } from "../data/store/db.ts";
import { discard } from "../data/store/outbox.ts";
import { changesOf } from "../data/store/undo.ts";
import { countHeld, mayHaveArrived } from "../data/rows.ts";
import { sectionName, type State } from "../data/state.ts";
import { count, listChanges, moment } from "../data/words.ts";
import { Confirm, useAction } from "./action.tsx";
import { Problem } from "./parts.tsx";

const byHelper = ({ passLimit }: Origin): boolean => passLimit !== undefined;

const namesIn = (entries: Entry[]): string => [...new Set(entries.map((entry) => entry.userName))].join(" or ");

const countIn = (entries: Entry[]): string => count(entries.flatMap(changesOf).length, "unsent award");

/** An undo is named as one, so that nobody takes it for a penalty. */
const describe = ({ changes, undo }: Entry): string =>
  undo ? `Undo of ${listChanges([undo.award])}` : changes.map((change) => `${listChanges([change])} ${change.note}`.trim()).join(", ");

/** The awards that a helper made and can no longer send, with all that a leader needs to give them again. */
export const Stranded = ({ s, entries }: { s: State; entries: Entry[] }): VNode | null =>
  entries.length > 0 ? (
    <p>
      This phone holds {countIn(entries)} from {namesIn(entries)}, whose pass has ended. A leader can give the points by hand.
      {entries.some(mayHaveArrived) && " Some may have got through, so they should look in History first."}
      {entries.map((entry) => (
        <small key={entry.key}>
          {s.account && `${sectionName(s, entry.sectionId)}, `}
          {moment(entry.made.at)}: {describe(entry)}
        </small>
      ))}
    </p>
  ) : null;

/** The awards that others have left on this phone. Settings always has them, and Points until they are hidden. */
export function LeftBehind({ s, hideable }: { s: State; hideable?: boolean }): VNode | null {
  const action = useAction();
  const { account, othersEntries: entries } = s;
  const newest = entries[entries.length - 1];
  if (!newest || (hideable && account?.hiddenEntry === newest.key)) return null;
  const leaders = entries.filter((entry) => !byHelper(entry));
  // A leader's awards can still be sent, so only another leader may give them up.
  const mayDiscard = (item: Origin): boolean => item.userId !== account?.userId && (!account?.pass || byHelper(item));
  const caution = entries.some(mayHaveArrived) ? " Some may have got through already, so look in History before you award them yourself." : "";
  return (
    <section class="card warn">
      {leaders.length > 0 && (
        <p>
          This phone holds {countHeld(leaders)} until {namesIn(leaders)} signs in here.
          {leaders.map((entry) => (
            <small key={entry.key}>
              {entry.userName}, {moment(entry.made.at)}: {describe(entry)}
              {mayHaveArrived(entry) && ". It may be in OSM already: look in History."}
            </small>
          ))}
        </p>
      )}
      <Stranded s={s} entries={entries.filter(byHelper)} />
      {account && hideable && <button onClick={() => void updateAccount(account.userId, { hiddenEntry: newest.key }).catch(report)}>Hide this (it stays in Settings)</button>}
      {account && entries.some(mayDiscard) && (
        <Confirm
          action={action}
          text="Discard them"
          question={account.pass ? "The helpers' awards will be gone. Show them to a leader first." : `They will never be sent.${caution}`}
          onConfirm={() => action.run(() => discard(mayDiscard), "Discarded.")}
        />
      )}
      <Problem text={action.error} />
    </section>
  );
}
