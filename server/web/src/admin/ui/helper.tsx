// The screens of a helper, who has a pass in place of an OSM login.
import type { VNode } from "preact";
import { signOut } from "../actions.ts";
import { takesBack, targetOf, undoAward } from "../data/undo.ts";
import { closeOffer, join } from "../join.ts";
import { onPhone, rowsOf } from "../rows.ts";
import { passEnded, unsent, type ScreenProps, type State } from "../state.ts";
import { count, moment } from "../words.ts";
import { Button, Confirm, useAction } from "./action.tsx";
import { Lines, phoneItems, type Item } from "./history.tsx";
import { LeftBehind, Stranded } from "./left-behind.tsx";
import { Empty, Problem } from "./parts.tsx";
import { Points } from "./points.tsx";

const holding = (s: State): string => (onPhone(s).length > 0 ? ` This phone holds ${count(onPhone(s).length, "unsent award")}.` : "");

/** Asks before it redeems a pass, so that a link's preview, or a leader who checks the address, spends nothing. */
export function Join({ s, token }: { s: State; token: string }): VNode {
  const action = useAction();
  const { account } = s;
  const warning = account && (account.pass ? `Joining with another pass ends ${account.name}'s.` : `Joining signs ${account.name} out of this phone.`) + holding(s);
  return (
    <main class="welcome">
      <h1>Join as a helper?</h1>
      <p>This pass lets you award points. It works on one phone only, so join in the browser that you will use.</p>
      {warning && <p class="card warn">{warning}</p>}
      <Button action={action} class="button primary" onClick={() => action.run(() => join(token), "You have joined.")}>
        Join on this phone
      </Button>
      <Button action={action} class="button" onClick={closeOffer}>
        Not now
      </Button>
      <Problem text={action.error} />
    </main>
  );
}

export function HelperPoints({ s, sectionId }: ScreenProps): VNode {
  const ended = passEnded(s);
  if (!ended && rowsOf(s)?.length !== 0) return <Points s={s} sectionId={sectionId} />;
  return (
    <>
      <Empty icon="warning" title={ended ? "Your pass has ended" : "Nobody to award to yet"}>
        <p>Ask a leader {ended ? "for a new one" : "to make the teams or patrols"}.</p>
      </Empty>
      {ended && unsent(s).length > 0 && (
        <section class="card warn">
          <Stranded s={s} entries={unsent(s)} />
        </section>
      )}
      <LeftBehind s={s} />
    </>
  );
}

export function HelperHistory({ s, sectionId }: ScreenProps): VNode {
  const sent = (s.account?.sent ?? []).map(({ patrolId, patrolName, points, note, ...award }): Item => {
    const change = { patrolId, patrolName, points, note };
    const undone = award.undone ?? unsent(s).some((entry) => takesBack(entry, { ...change, ...award }));
    return { ...change, ...award, undone, who: "", icon: "done", where: "Sent", undo: (account) => undoAward(account, sectionId, award.awardId, change) };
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
