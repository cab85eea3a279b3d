// The first screens of a helper, who has a pass in place of an OSM login.
import type { VNode } from "preact";
import { closeOffer, join } from "./join.ts";
import { onPhone, rowsOf } from "../data/rows.ts";
import { passEnded, unsent, type ScreenProps, type State } from "../data/state.ts";
import { count } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { LeftBehind, Stranded } from "../ui/left-behind.tsx";
import { Empty, Problem } from "../ui/parts.tsx";
import { Points } from "../points/points.tsx";

export const holding = (s: State): string => (onPhone(s).length > 0 ? ` This phone holds ${count(onPhone(s).length, "unsent award")}.` : "");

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
