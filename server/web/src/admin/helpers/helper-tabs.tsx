// A helper's History and Settings.
import type { VNode } from "preact";
import { signOut } from "../data/actions.ts";
import { takesBack, targetOf, undoAward } from "../data/store/undo.ts";
import { rowsOf } from "../data/rows.ts";
import { passEnded, unsent, type ScreenProps } from "../data/state.ts";
import { count, moment } from "../data/words.ts";
import { Confirm, useAction } from "../ui/action.tsx";
import { holding } from "./helper.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Lines, phoneItems, type Item } from "../history/lines.tsx";
import { Empty, Problem } from "../ui/parts.tsx";

export function HelperHistory({ s, sectionId }: ScreenProps): VNode {
  const sent = (s.account?.sent ?? []).map(({ patrolId, patrolName, points, note, ...award }): Item => {
    const change = { patrolId, patrolName, points, note };
    const undone = award.undone ?? unsent(s).some((entry) => takesBack(entry, { ...change, ...award }));
    return { ...change, ...award, undone, who: "", icon: "done", where: "Sent", undo: (account, belowZero) => undoAward(account, sectionId, award.awardId, change, belowZero) };
  });
  const items = [...phoneItems(s, sectionId), ...sent].map((item) => (passEnded(s) ? { ...item, undo: undefined } : item));
  if (items.length === 0) return <Empty icon="history" title="You have given no points yet" />;
  return (
    <section class="card">
      <h2>Your awards</h2>
      <Lines items={items} rows={rowsOf(s) ?? []} undoing={new Set(unsent(s).flatMap(({ undo }) => (undo ? [targetOf(undo)] : [])))} />
    </section>
  );
}

export function HelperSettings({ s }: ScreenProps): VNode {
  const leave = useAction();
  const pass = s.account?.pass;
  return (
    <>
      <LeftBehind s={s} />
      {pass && (
        <section class="card">
          <h2>Helping as {pass.name}</h2>
          <p>
            {pass.madeBy} gave you this pass, for up to {count(pass.limit, "point")} at a time. {passEnded(s) ? "It has ended." : `It ends ${moment(pass.expiresAt)}.`}
          </p>
          <Confirm action={leave} text="Sign out" question={`You will need a new pass to come back.${holding(s)}`} onConfirm={() => leave.run(signOut)} />
          <Problem text={leave.error && `You are still signed in. ${leave.error}`} />
        </section>
      )}
    </>
  );
}
