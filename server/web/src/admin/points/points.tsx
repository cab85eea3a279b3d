import { Fragment, type VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../data/actions.ts";
import { awardLimit, quickPointsOf } from "./amount.ts";
import { gameSection } from "../data/game.ts";
import { rowsOf, type Row } from "../data/rows.ts";
import type { ScreenProps, State } from "../data/state.ts";
import { figure, signed } from "../data/words.ts";
import { AwardSheet } from "./award.tsx";
import { UndoHere } from "./undo-here.tsx";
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

interface PatrolProps {
  s: State;
  row: Row;
  amounts: number[];
  /** The place in the row of the button that was pressed last, if a key or a screen reader pressed it. */
  keyed?: number;
  onPress: (keyed?: number) => void;
  onMore: () => void;
}

function Patrol({ s, row, amounts, keyed, onPress, onMore }: PatrolProps): VNode {
  const disabled = Boolean(s.account?.unconfirmed);
  const press = (place: number, act: () => void) => (event: MouseEvent) => {
    // A click that no pointer made has a count of 0.
    onPress(event.detail === 0 ? place : undefined);
    act();
  };
  const give = (points: number) => () => award([{ patrolId: row.id, patrolName: row.name, points, note: "" }]);
  return (
    <li class={`patrol ${row.colour}`} aria-label={row.name}>
      <button class="about" aria-haspopup="dialog" disabled={disabled} onClick={press(0, onMore)}>
        <span class={isLong(row) ? "name long" : "name"}>{row.name}</span>
        <b class="total">{figure(row.total)}</b>
        <Waiting row={row} />
      </button>
      {keyed === 0 && <UndoHere s={s} />}
      {amounts.map((points, i) => (
        <Fragment key={points}>
          <button class={`give digits-${String(Math.abs(points)).length} ${i === amounts.length - 1 ? "big" : i === 0 ? "small" : ""}`} data-repeats disabled={disabled} aria-label={`${signed(points)} ${row.name}`} onClick={press(i + 1, give(points))}>
            {signed(points)}
          </button>
          {keyed === i + 1 && <UndoHere s={s} />}
        </Fragment>
      ))}
    </li>
  );
}

export function Points({ s, sectionId }: ScreenProps): VNode {
  const [moreFor, setMoreFor] = useState<string>();
  const [pressed, setPressed] = useState<{ id: string; keyed?: number }>();
  const rows = rowsOf(s);
  if (!rows) return <Missing what="this section's patrols" failure={s.linkFailure ?? s.scoresFailure} />;
  if (rows.length === 0 && s.account?.sections?.length === 0) {
    return (
      <Empty icon="warning" title="OSM gave you no sections">
        <p>{s.account.sectionsMessage}</p>
        <SignInButton text="Sign in again" />
        <a class="button" href="#/settings">
          Make game teams meanwhile
        </a>
      </Empty>
    );
  }
  if (rows.length === 0) {
    return sectionId === gameSection ? (
      <Empty icon="points" title="No game teams yet">
        <p>Start a game between your patrols, or make up teams. Their points are private to you, and never go to OSM.</p>
        <a class="button primary" href="#/settings">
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
          <Patrol key={row.id} s={s} row={row} amounts={amounts} keyed={pressed?.id === row.id ? pressed.keyed : undefined} onPress={(keyed) => setPressed({ id: row.id, keyed })} onMore={() => setMoreFor(row.id)} />
        ))}
      </ul>
      {sectionId === gameSection && Boolean(s.account?.sections?.length) && !s.account?.pass && (
        <a class="button" href="#/result">
          Give the result to patrols…
        </a>
      )}
      <LeftBehind s={s} hideable />
      {moreFor && <AwardSheet sectionId={sectionId} rows={rows} first={moreFor} onClose={() => setMoreFor(undefined)} />}
    </>
  );
}
