import type { VNode } from "preact";
import { report } from "../actions.ts";
import { updateAccount } from "../data/copies.ts";
import { discard } from "../data/outbox.ts";
import { changesOf } from "../data/undo.ts";
import type { State } from "../state.ts";
import { count, listChanges, moment } from "../words.ts";
import { Confirm, useAction } from "./action.tsx";
import { Problem } from "./parts.tsx";

/** The awards that wait on this phone for another leader. Settings always has them, and Points until they are hidden. */
export function LeftBehind({ s, hideable }: { s: State; hideable?: boolean }): VNode | null {
  const action = useAction();
  const { account, othersEntries: entries } = s;
  const newest = entries[entries.length - 1];
  if (!newest || (hideable && account?.hiddenEntry === newest.key)) return null;
  const names = [...new Set(entries.map((entry) => entry.userName))].join(" or ");
  const caution = entries.some(({ tries }) => tries > 0) ? " Some may have got through already, so look in History before you award them yourself." : "";
  return (
    <section class="card warn">
      <p>
        This phone holds {count(entries.flatMap(changesOf).length, "unsent award")} until {names} signs in here.
        {entries.map((entry) => (
          <small key={entry.key}>
            {moment(entry.at)}: {listChanges(changesOf(entry))}
          </small>
        ))}
      </p>
      {account && hideable && <button onClick={() => void updateAccount(account.userId, { hiddenEntry: newest.key }).catch(report)}>Hide, and keep in Settings</button>}
      {account && (
        <Confirm
          action={action}
          text="Discard them"
          question={`They will never be sent.${caution}`}
          onConfirm={() => action.run(() => discard(({ userId }) => userId !== account.userId), "Discarded.")}
        />
      )}
      <Problem text={action.error} />
    </section>
  );
}
