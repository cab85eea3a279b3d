// A section's saved standings: the end of its term, its year, and who has won.
import type { VNode } from "preact";
import { sectionPath } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import type { components } from "../data/openapi.d.ts";
import type { ScreenProps } from "../data/state.ts";
import type { Standings } from "../data/types.ts";
import { useRemote } from "../ui/hooks.ts";
import { Empty, explain, Missing, Problem } from "../ui/parts.tsx";
import { EndOfTerm } from "./end-of-term.tsx";
import { Saved } from "./saved.tsx";
import "./standings.css";
import { listNames } from "./words.ts";
import { Year } from "./year.tsx";

function Honours({ list }: { list: Standings[] }): VNode | null {
  const won = list.filter(({ winners }) => winners.length > 0);
  if (won.length === 0) return null;
  return (
    <section class="card" aria-label="Honours">
      <h2>Honours</h2>
      <ul class="places honours">
        {won.map(({ id, name, winners, sum }) => (
          <li key={id} class={sum ? "line year" : "line"}>
            <span>{name}</span>
            <b>{listNames(winners)}</b>
          </li>
        ))}
      </ul>
    </section>
  );
}

function SectionStandings({ s, sectionId }: ScreenProps): VNode {
  const { data, failure } = useRemote<components["schemas"]["StandingsList"]>(sectionPath(sectionId, "standings"), "standings", s.scoresTick);
  // The copy that an earlier release kept on this phone names no winners.
  const list = (data?.standings ?? []).map((one) => ({ ...{ winners: [] }, ...one }));
  return (
    <>
      <EndOfTerm s={s} sectionId={sectionId} termName={data?.termToEnd} />
      {data ? <Problem text={failure && `${explain(failure)} This list may be out of date.`} /> : <Missing what="the standings" failure={failure} />}
      {list.length > 0 && <Year sectionId={sectionId} list={list} />}
      <Honours list={list} />
      {list.map((standings) => (
        <Saved key={standings.id} s={s} sectionId={sectionId} standings={standings} />
      ))}
      {data && list.length === 0 && <Empty icon="history" title="No standings yet" />}
    </>
  );
}

export const StandingsScreen = (props: ScreenProps): VNode =>
  props.sectionId === gameSection ? (
    <Empty icon="history" title="Game teams have no standings">
      <p>To start them again from 0, tap “Reset scores” in Settings.</p>
    </Empty>
  ) : (
    <SectionStandings {...props} />
  );
