import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { newsBetween } from "../news.ts";
import { contest, leaders, type Scores, type Standing } from "../scores.ts";
import { play } from "../sound.ts";
import { Emblem } from "./Emblem.tsx";
import { drawable } from "./layout.ts";

export interface Celebration {
  kind: "lead" | "winner";
  patrols: [Standing, ...Standing[]];
}

const lastsMs = { lead: 4000, winner: 6000 };

/** Differs whenever a celebration would no longer be true. */
const whoLeads = (scores: Scores): string => [contest(scores), ...leaders(scores).map(({ id }) => id)].join();

/** Plays the sound of each change of the scores, and returns what is being celebrated. That ends at once if the lead changes again. */
export function useCelebration(scores: Scores | undefined): Celebration | undefined {
  const before = useRef(scores);
  const [celebration, setCelebration] = useState<Celebration>();
  useLayoutEffect(() => {
    const earlier = before.current;
    before.current = scores;
    if (!scores || !earlier) {
      setCelebration(undefined);
      return;
    }
    const news = newsBetween(earlier, scores);
    const [first, ...level] = leaders(scores);
    if (news) play(news);
    if (first && (news === "lead" || news === "winner")) setCelebration({ kind: news, patrols: [first, ...level] });
    else if (whoLeads(earlier) !== whoLeads(scores)) setCelebration(undefined);
  }, [scores]);
  useEffect(() => {
    if (!celebration) return;
    const timer = setTimeout(() => setCelebration(undefined), lastsMs[celebration.kind]);
    return () => clearTimeout(timer);
  }, [celebration]);
  return celebration;
}

export const NewLeader = ({ patrol }: { patrol: Standing }) => (
  <div class={`new-leader ${patrol.colour}`}>
    {drawable(patrol.emblem) && <Emblem patrol={patrol} />}
    <bdi>{patrol.name} take the lead!</bdi>
  </div>
);

/** Names the winner once a reveal has reached them. Its room is kept until then, so that the rows do not move. */
export function Winner({ scores }: { scores: Scores }) {
  if (!scores.patrols.length) return null;
  const winners = leaders(scores);
  const [first, second] = winners;
  return (
    <h2 class="result" aria-live="polite">
      {first ? (
        <span class={second ? "white" : first.colour}>
          {!second && drawable(first.emblem) && <Emblem patrol={first} />}
          <bdi>{second ? `${winners.length} joint winners!` : `Winner: ${first.name}!`}</bdi>
        </span>
      ) : (
        "The results"
      )}
    </h2>
  );
}
