import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { editSettings, signOut } from "../data/actions.ts";
import { gameSection } from "../data/game.ts";
import { onPhone, rowsOf } from "../data/rows.ts";
import { snapshotOf, type ScreenProps } from "../data/state.ts";
import { count } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { Grants } from "../helpers/grants.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Missing, Problem } from "../ui/parts.tsx";
import { QuickPoints } from "./quick-points.tsx";
import { Teams } from "./teams.tsx";

function BetweenTerms({ on }: { on: boolean }): VNode {
  const action = useAction();
  const [wanted, setWanted] = useState(on);
  function toggle(): void {
    setWanted(!on);
    action.run(() => editSettings("settings", { showBetweenTerms: !on }), "Saved.");
  }
  return (
    <section class="card">
      <label class="check" aria-busy={action.busy}>
        <input type="checkbox" disabled={action.busy} checked={action.busy ? wanted : on} onChange={toggle} />
        <span>
          Show scores between terms <small>Boards keep last term's scores up in the holidays.</small>
        </span>
      </label>
      <Problem text={action.error} />
    </section>
  );
}

export function SettingsScreen({ s, sectionId }: ScreenProps): VNode {
  const leave = useAction();
  const rows = rowsOf(s);
  const settings = snapshotOf(s)?.settings;
  const game = sectionId === gameSection;
  const waiting = onPhone(s).length;
  return (
    <>
      {rows ? <Teams rows={rows} game={game} /> : <Missing what="this section's patrols" failure={s.linkFailure ?? s.scoresFailure} />}
      {settings && <QuickPoints s={s} />}
      {settings && !game && <BetweenTerms on={settings.showBetweenTerms} />}
      {s.scoresFailure?.code !== "forbidden" && <Grants s={s} sectionId={sectionId} />}
      <LeftBehind s={s} />
      <section class="card">
        <h2>Signed in as {s.account?.name}</h2>
        {waiting > 0 ? (
          <Confirm action={leave} text="Sign out" question={`This phone holds ${count(waiting, "unsent award")}. Nothing more is sent until you sign in here again.`} onConfirm={() => leave.run(signOut)} />
        ) : (
          <Button action={leave} onClick={() => leave.run(signOut)}>
            Sign out
          </Button>
        )}
        <Problem text={leave.error && `You are still signed in. ${leave.error}`} />
      </section>
    </>
  );
}
