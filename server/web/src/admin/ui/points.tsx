import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../actions.ts";
import { gameSection } from "../api.ts";
import { rowsOf, type Row } from "../rows.ts";
import type { ScreenProps } from "../state.ts";
import { figure, signed } from "../words.ts";
import { AwardSheet } from "./award.tsx";
import { Empty, Icon, Missing } from "./parts.tsx";

const Waiting = ({ on, points }: { on: "phone" | "server"; points: number }): VNode => (
  <small>
    <Icon name={on} />
    {signed(points)} on {on}
  </small>
);

function Patrol({ row, onMore }: { row: Row; onMore: () => void }): VNode {
  return (
    <li class={`patrol ${row.colour}`} aria-label={row.name}>
      <button class="about" aria-haspopup="dialog" onClick={onMore}>
        <span class="name">{row.name}</span>
        <b class="total">{figure(row.total)}</b>
        <span class="where">
          {row.onPhone !== undefined && <Waiting on="phone" points={row.onPhone} />}
          {row.hasPending && <Waiting on="server" points={row.pendingDelta} />}
        </span>
      </button>
      {[-1, 1, 5].map((points) => (
        <button key={points} class="give" data-repeats aria-label={`${signed(points)} ${row.name}`} onClick={() => award([{ patrolId: row.id, patrolName: row.name, points, note: "" }])}>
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
  if (rows.length === 0) {
    return sectionId === gameSection ? (
      <Empty icon="points" title="No game teams yet">
        <p>Make up teams for an evening. Their points are private to you, and never go to OSM.</p>
        <a class="button primary" href="#settings">
          Make teams
        </a>
        {s.account?.sectionsMessage && <p>{s.account.sectionsMessage}</p>}
      </Empty>
    ) : (
      <Empty icon="points" title="No patrols">
        <p>A patrol appears here once it has members in OSM.</p>
      </Empty>
    );
  }
  return (
    <>
      <ul class="patrols">
        {rows.map((row) => (
          <Patrol key={row.id} row={row} onMore={() => setMoreFor(row.id)} />
        ))}
      </ul>
      {moreFor && <AwardSheet rows={rows} first={moreFor} onClose={() => setMoreFor(undefined)} />}
    </>
  );
}
