// Tells a leader of the boards that someone else has unpaired, or has stopped sharing with them.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { asFailure } from "../data/api.ts";
import { loadReply, saveReply } from "../data/store/copies.ts";
import type { Scoreboard } from "../data/types.ts";
import { boardsPath, givenUp } from "./board-api.ts";
import { listNights, nightsInOrder } from "./board-nights.tsx";

/** A board that this phone has listed, and the leader's own nights on it, in words. */
interface Known {
  id: string;
  name: string;
  nights: string;
}

const knownPath = `${boardsPath}#known`;

const toKnown = (board: Scoreboard): Known => ({ id: board.id, name: board.name, nights: listNights(nightsInOrder(board).filter(({ shows }) => shows.yours)) });

export function GoneBoards({ userId, boards }: { userId: number; boards: Scoreboard[] }): VNode {
  const [gone, setGone] = useState<Known[]>([]);
  const [dismissed, setDismissed] = useState<string>();
  useEffect(() => {
    let current = true;
    async function compare(): Promise<void> {
      const known = ((await loadReply(knownPath)) ?? []) as Known[];
      if (!current) return;
      const missing = known.filter(({ id }) => !givenUp.has(id) && id !== dismissed && !boards.some((board) => board.id === id));
      setGone(missing);
      await saveReply(userId, knownPath, [...boards.map(toKnown), ...missing]);
    }
    compare().catch(asFailure);
    return () => void (current = false);
  }, [userId, boards, dismissed]);
  return (
    <>
      {gone.map(({ id, name, nights }) => (
        <section key={id} class="card" role="status">
          <p>
            {name} has been unpaired, or is no longer shared with you. {nights && `Your nights on it have gone. ${nights}.`}
          </p>
          <button onClick={() => setDismissed(id)}>OK</button>
        </section>
      ))}
    </>
  );
}
