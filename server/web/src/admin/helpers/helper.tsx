// The first screens of a helper, who has a pass in place of an OSM login.
import type { VNode } from "preact";
import { rowsOf } from "../data/rows.ts";
import { passEnded, unsent, type ScreenProps } from "../data/state.ts";
import { later } from "../shell/later.tsx";
import { LeftBehind, Stranded } from "../ui/left-behind.tsx";
import { Empty } from "../ui/parts.tsx";
import { Points } from "../points/points.tsx";

const PasteButton = later("PastePass");

export const PastePass = ({ s }: Pick<ScreenProps, "s">): VNode | null => (s.otherScreens === "loaded" ? <PasteButton s={s} sectionId={0} /> : null);

export function HelperPoints({ s, sectionId }: ScreenProps): VNode {
  const ended = passEnded(s);
  if (!ended && rowsOf(s)?.length !== 0) return <Points s={s} sectionId={sectionId} />;
  return (
    <>
      <Empty icon="warning" title={ended ? "Your pass has ended" : "Nobody to award to yet"}>
        <p>Ask a leader {ended ? "for a new one" : "to make the teams or patrols"}.</p>
        {ended && <PastePass s={s} />}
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
