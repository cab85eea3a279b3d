import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { editSettings, signOut } from "../data/actions.ts";
import { gameSection } from "../data/game.ts";
import { countHeld, onPhone, rowsOf } from "../data/rows.ts";
import { snapshotOf, unsent, type ScreenProps } from "../data/state.ts";
import type { Settings } from "../data/types.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { Grants } from "../helpers/grants.tsx";
import { ServerCard } from "../server/server.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Missing, Problem } from "../ui/parts.tsx";
import { Emblems } from "./emblems.tsx";
import { QuickPoints } from "./quick-points.tsx";
import { Teams } from "./teams.tsx";

interface SwitchProps {
  name: "showBetweenTerms" | "showReasons";
  settings: Settings;
  label: string;
  children: string;
}

function Switch({ name, settings, label, children }: SwitchProps): VNode {
  const action = useAction();
  const on = Boolean(settings[name]);
  const [wanted, setWanted] = useState(on);
  function toggle(): void {
    setWanted(!on);
    action.run(() => editSettings("settings", { [name]: !on }), "Saved.");
  }
  return (
    <section class="card">
      <label class="check" aria-busy={action.busy}>
        <input type="checkbox" disabled={action.busy} checked={action.busy ? wanted : on} onChange={toggle} />
        <span>
          {label} <small>{children}</small>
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
      {settings && rows && rows.length > 0 && <Emblems rows={rows} emblems={settings.patrolEmblems} />}
      {settings && <QuickPoints s={s} />}
      {settings && (
        <Switch name="showReasons" settings={settings} label="Show reasons on boards">
          Everyone in the hall can read an award's reason for 30 seconds. Parents' links never show it.
        </Switch>
      )}
      {settings && !game && (
        <Switch name="showBetweenTerms" settings={settings} label="Show scores between terms">
          Boards keep last term's scores up in the holidays.
        </Switch>
      )}
      {s.scoresFailure?.code !== "forbidden" && <Grants s={s} sectionId={sectionId} />}
      <LeftBehind s={s} />
      {s.account?.care && <ServerCard s={s} />}
      <section class="card">
        <h2>Signed in as {s.account?.name}</h2>
        {waiting > 0 ? (
          <Confirm action={leave} text="Sign out" question={`This phone holds ${countHeld(unsent(s))}. Nothing more is sent until you sign in here again.`} onConfirm={() => leave.run(signOut)} />
        ) : (
          <Button action={leave} onClick={() => leave.run(signOut)}>
            Sign out
          </Button>
        )}
        <Problem text={leave.error && `You may still be signed in. ${leave.error}`} />
      </section>
    </>
  );
}
