import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../data/actions.ts";
import { awardLimit, quickPointsOf } from "./amount.ts";
import { gameSection } from "../data/game.ts";
import { rowsOf, type Row } from "../data/rows.ts";
import type { ScreenProps } from "../data/state.ts";
import { figure, signed } from "../data/words.ts";
import { AwardSheet } from "./award.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Empty, Missing } from "../ui/parts.tsx";
import { SignInButton } from "../ui/sign-in.tsx";

/** About as many letters as fit one line on the narrowest phone. */
const isLong = ({ name }: Row): boolean => name.length > 12;

/** Says what is on its way to OSM, in one line that fits the narrowest phone. */
function Waiting({ row: { onPhone, hasPending, pendingDelta } }: { row: Row }): VNode | null {
  if (onPhone === undefined && !hasPending) return null;
  const points = (onPhone ?? 0) + pendingDelta;
  const where = onPhone === undefined ? "on server" : hasPending ? "waiting" : "on phone";
  return (
    <small class="where">
      {points === 0 ? "Awards" : signed(points)} {where}
    </small>
  );
}

function Patrol({ row, amounts, disabled, onMore }: { row: Row; amounts: number[]; disabled: boolean; onMore: () => void }): VNode {
  return (
    <li class={`patrol ${row.colour}`} aria-label={row.name}>
      <button class="about" aria-haspopup="dialog" disabled={disabled} onClick={onMore}>
        <span class={isLong(row) ? "name long" : "name"}>{row.name}</span>
        <b class="total">{figure(row.total)}</b>
        <Waiting row={row} />
      </button>
      {amounts.map((points, i) => (
        <button key={points} class={`give digits-${String(Math.abs(points)).length} ${i === amounts.length - 1 ? "big" : ""}`} data-repeats disabled={disabled} aria-label={`${signed(points)} ${row.name}`} onClick={() => award([{ patrolId: row.id, patrolName: row.name, points, note: "" }])}>
          {signed(points)}
        </button>
      ))}
    </li>
  );
}

export function Points({ s, sectionId }: ScreenProps): VNode {
  const [moreFor, setMoreFor] = useState<string>();
  const rows = rowsOf(s);
  if (!rows) return <Missing what="this section's patrols" failure={s.linkFailure ?? s.scoresFailure} />;
  if (rows.length === 0 && s.account?.sections?.length === 0) {
    return (
      <Empty icon="warning" title="OSM gave you no sections">
        <p>{s.account.sectionsMessage}</p>
        <SignInButton text="Sign in again" />
        <a class="button" href="#settings">
          Make game teams meanwhile
        </a>
      </Empty>
    );
  }
  if (rows.length === 0) {
    return sectionId === gameSection ? (
      <Empty icon="points" title="No game teams yet">
        <p>Make up teams for an evening. Their points are private to you, and never go to OSM.</p>
        <a class="button primary" href="#settings">
          Make teams
        </a>
      </Empty>
    ) : (
      <Empty icon="points" title="No patrols">
        <p>A patrol appears here once it has members in OSM.</p>
      </Empty>
    );
  }
  const amounts = quickPointsOf(s).filter((points) => Math.abs(points) <= awardLimit());
  return (
    <>
      <ul class={rows.some(isLong) ? "patrols long" : "patrols"} style={{ "--rows": rows.length }}>
        {rows.map((row) => (
          <Patrol key={row.id} row={row} amounts={amounts} disabled={Boolean(s.account?.unconfirmed)} onMore={() => setMoreFor(row.id)} />
        ))}
      </ul>
      <LeftBehind s={s} hideable />
      {moreFor && <AwardSheet rows={rows} first={moreFor} onClose={() => setMoreFor(undefined)} />}
    </>
  );
}
