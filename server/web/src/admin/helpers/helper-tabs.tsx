// A helper's History and Settings.
import type { VNode } from "preact";
import { signOut } from "../data/actions.ts";
import type { Sent } from "../data/store/db.ts";
import { targetOf, undoAward } from "../data/store/undo.ts";
import { rowsOf } from "../data/rows.ts";
import { passEnded, unsent, type ScreenProps } from "../data/state.ts";
import { count, moment } from "../data/words.ts";
import { Confirm, useAction } from "../ui/action.tsx";
import { holding, PastePass } from "./join.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Lines, phoneItems, type Item } from "../history/lines.tsx";
import { Empty, Problem } from "../ui/parts.tsx";

/** Says what has become of an award that the server took, as far as this phone has heard. */
function placeOf({ status, undone, undoable }: Sent): Pick<Item, "icon" | "where"> {
  if (undone) return { icon: "done", where: "Sent" };
  if (status === "discarded") return { icon: "close", where: "A leader has discarded it" };
  if (status === "conflict" || status === "failed") return { icon: "warning", where: "A leader has to check it" };
  return { icon: "done", where: undoable === false ? "Sent, and can no longer be undone" : "Sent" };
}

/** An undo that is still on the phone when the pass ends has taken nothing back. */
function afterTheEnd(item: Item, undoing: Set<string>, ids: string[]): Item {
  const more = ids.some((id) => undoing.has(id)) ? "Your undo may not have arrived before the pass ended. Tell a leader" : undefined;
  return { ...item, undo: undefined, more, burst: more ? undefined : item.burst, ...(item.icon === "phone" && { icon: "warning", where: "Still on this phone when the pass ended" }) };
}

export function HelperHistory({ s, sectionId }: ScreenProps): VNode {
  const ended = passEnded(s);
  const undoing = new Set(unsent(s).flatMap(({ undo }) => (undo ? [targetOf(undo)] : [])));
  const sent = (s.account?.sent ?? []).map((award): Item => {
    const { id, awardId, at, burst, undoable = true, patrolId, patrolName, points, note } = award;
    const change = { patrolId, patrolName, points, note };
    const undo: Item["undo"] = (account, belowZero) => undoAward(account, sectionId, awardId, change, belowZero);
    const item = { ...change, ...placeOf(award), id, at, burst, who: "", undone: award.undone };
    if (ended) return afterTheEnd(item, undoing, [id, awardId]);
    return { ...item, undone: Boolean(award.undone) || undoing.has(awardId), undo: undoable ? undo : undefined };
  });
  const held = phoneItems(s, sectionId).flatMap((item) => (!ended ? item : item.undoes ? [] : afterTheEnd(item, undoing, [item.id])));
  const items = [...held, ...sent];
  if (items.length === 0) return <Empty icon="history" title="You have given no points yet" />;
  return (
    <section class="card">
      <h2>Your awards</h2>
      <Lines items={items} rows={rowsOf(s) ?? []} undoing={ended ? new Set() : undoing} />
    </section>
  );
}

export function HelperSettings({ s, sectionId }: ScreenProps): VNode {
  const leave = useAction();
  const pass = s.account?.pass;
  return (
    <>
      <LeftBehind s={s} />
      {pass && (
        <section class="card">
          <h2>Helping as {pass.name}</h2>
          <p>
            {pass.madeBy} gave you this pass, for up to {count(pass.limit, "point")} at a time. {passEnded(s) ? "It has ended." : `It works until ${moment(pass.expiresAt)}.`}
          </p>
          <PastePass s={s} sectionId={sectionId} />
          <Confirm action={leave} text="Sign out" question={`You will need a new pass to come back.${holding(s)}`} onConfirm={() => leave.run(signOut)} />
          <Problem text={leave.error && `You may still be signed in. ${leave.error}`} />
        </section>
      )}
    </>
  );
}
