import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { colours } from "../../common/colours.ts";
import { newsBetween } from "../news.ts";
import { contest, leaders, type Scores, type Standing } from "../scores.ts";
import { play } from "../sound.ts";
import { Emblem } from "./Emblem.tsx";

interface Celebration {
  kind: "lead" | "winner";
  patrols: [Standing, ...Standing[]];
}

/** How long each lasts, how many pieces of confetti it has, and over how long they are thrown. Times are in milliseconds. */
const sizes = { lead: { lasts: 4000, pieces: 24, thrownOver: 200 }, winner: { lasts: 6000, pieces: 60, thrownOver: 3400 } };

/** Differs whenever a celebration would no longer be true. */
const whoLeads = (scores: Scores): string => [contest(scores), ...leaders(scores).map(({ id }) => id)].join();

/** Plays the sound of each change of the scores, and returns what is being celebrated. That ends at once if the lead changes again. */
export function useCelebration(scores: Scores | undefined): Celebration | undefined {
  const before = useRef(scores);
  const [celebration, setCelebration] = useState<Celebration>();
  useLayoutEffect(() => {
    const earlier = before.current;
    before.current = scores;
    if (!scores || !earlier) return setCelebration(undefined);
    const news = newsBetween(earlier, scores);
    const [first, ...level] = leaders(scores);
    if (news) play(news);
    if (first && (news === "lead" || news === "winner")) setCelebration({ kind: news, patrols: [first, ...level] });
    else if (whoLeads(earlier) !== whoLeads(scores)) setCelebration(undefined);
  }, [scores]);
  useEffect(() => {
    if (!celebration) return;
    const timer = setTimeout(() => setCelebration(undefined), sizes[celebration.kind].lasts);
    return () => clearTimeout(timer);
  }, [celebration]);
  return celebration;
}

export const NewLeader = ({ patrol }: { patrol: Standing }) => (
  <div class={`new-leader ${patrol.colour}`}>
    {patrol.emblem && <Emblem patrol={patrol} />}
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
          {!second && first.emblem && <Emblem patrol={first} />}
          <bdi>{second ? `${winners.length} joint winners!` : `Winner: ${first.name}!`}</bdi>
        </span>
      ) : (
        "The results"
      )}
    </h2>
  );
}

const between = (low: number, high: number): number => low + Math.random() * (high - low);

/** Is thrown from the two bottom corners, in the patrols' colours and with their emblems. A lead that changes hands meanwhile throws no more. */
export function Confetti({ kind, patrols }: Celebration) {
  const [cheered] = useState(patrols);
  return useMemo(() => {
    const { pieces, thrownOver } = sizes[kind];
    const piece = (_: unknown, i: number) => {
      const patrol = cheered[i % cheered.length];
      const emblem = i % 5 === 0 && patrol?.emblem;
      const fromLeft = i % 2 === 0;
      const style = {
        left: fromLeft ? "0" : "98%",
        animationDelay: `${(thrownOver * i) / pieces}ms`,
        "--across": `${between(6, 62) * (fromLeft ? 1 : -1)}vw`,
        "--up": `${-between(45, 100)}vh`,
        "--spin": `${between(-1, 1) * (emblem ? 90 : 900)}deg`,
      };
      return (
        <i key={i} class={emblem ? "emoji" : i % 3 === 0 ? colours[i % colours.length] : patrol?.colour} style={style}>
          {emblem}
        </i>
      );
    };
    return (
      <div class="confetti" aria-hidden="true">
        {Array.from({ length: pieces }, piece)}
      </div>
    );
  }, [kind, cheered]);
}
