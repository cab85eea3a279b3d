// The first screens of a helper, who has a pass in place of an OSM login.
import type { VNode } from "preact";
import { rowsOf } from "../data/rows.ts";
import { passEnded, unsent, type ScreenProps } from "../data/state.ts";
import { LeftBehind, Stranded } from "../ui/left-behind.tsx";
import { Empty } from "../ui/parts.tsx";
import { Points } from "../points/points.tsx";

/** `rejoin` is offered once the pass has ended. */
export function HelperPoints({ s, sectionId, rejoin }: ScreenProps & { rejoin: VNode }): VNode {
  const ended = passEnded(s);
  if (!ended && rowsOf(s)?.length !== 0) return <Points s={s} sectionId={sectionId} />;
  return (
    <>
      <Empty icon="warning" title={ended ? "Your pass has ended" : "Nobody to award to yet"}>
        <p>Ask a leader {ended ? "for a new one" : "to make the teams or patrols"}.</p>
        {ended && rejoin}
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
