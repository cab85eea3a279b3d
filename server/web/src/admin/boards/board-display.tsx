// What a section's boards and parents' links show of its scores: totals or tonight's points, hidden or being revealed.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { serverNow } from "../../common/clock.ts";
import { command, sendAllFor } from "../data/actions.ts";
import { sectionPath } from "../data/api.ts";
import { doubtsAbout } from "../data/doubts.ts";
import type { components } from "../data/openapi.d.ts";
import { rereadBoards, sectionName, type ScreenProps } from "../data/state.ts";
import type { Scoreboard } from "../data/types.ts";
import { moment } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { useRemote } from "../ui/hooks.ts";
import { ordinal } from "../ui/ordinal.ts";
import { Icon, Problem } from "../ui/parts.tsx";

type Display = components["schemas"]["Display"];
type DisplayChange = components["schemas"]["DisplayChange"];

const lengths = [
  [1, "tonight"],
  [3, "3 days"],
  [8, "a week"],
  [29, "4 weeks"],
] as const;

const dayMs = 86_400_000;

/** Returns the length that hides the scores for as long as they were to be hidden. */
const daysUntil = (until = ""): number => Math.max(1, Math.ceil((Date.parse(until) - serverNow()) / dayMs) || 1);

function nextStep({ revealed, nextPlace }: Display): string | undefined {
  if (revealed === 0) return "Reveal last place";
  if (nextPlace === 0) return undefined;
  return nextPlace === 1 ? "Reveal the winner" : `Reveal ${ordinal(nextPlace)} place`;
}

/** Says whether the hiding or the reveal has reached a board, in a sentence that follows its name. */
function reach({ current, online, scoresHidden }: Scoreboard, sectionId: number, revealing: boolean): [reached: boolean, words: string] {
  const showsThem = current?.yours && current.sectionId === sectionId;
  if (!revealing && scoresHidden) return [true, "shows no scores."];
  if (!online && !revealing) return [false, "is offline, and may still show the scores."];
  if (!showsThem) return [false, `shows ${current?.name ?? "nothing"} instead.`];
  if (revealing) return [online, online ? "follows the reveal." : "is offline, and may be behind."];
  return [false, "has not hidden them yet."];
}

function Reach({ boards, sectionId, revealing }: { boards: Scoreboard[]; sectionId: number; revealing: boolean }): VNode {
  return (
    <div role="status">
      {boards.map((board) => {
        const [reached, words] = reach(board, sectionId, revealing);
        return (
          <small key={board.id}>
            <Icon name={reached ? "done" : "warning"} /> {board.name} {words}
          </small>
        );
      })}
    </div>
  );
}

export function DisplayCard({ s, sectionId, boards }: ScreenProps & { boards: Scoreboard[] }): VNode | null {
  const path = sectionPath(sectionId, "display");
  const { data, at = 0 } = useRemote<Display>(path, "revealed", s.boardsTick + s.scoresTick);
  // The reply to a change is newer than the last read for a while, on a slow link.
  const [reply, setReply] = useState<{ display: Display; at: number }>();
  const display = reply && reply.at >= at ? reply.display : data;
  const [days, setDays] = useState(1);
  const action = useAction();
  useRereadAt(display?.until);
  if (!display) return null;

  const change = (body: DisplayChange): void =>
    action.run(async () => {
      // A reveal fixes the results as it begins.
      if (body.reveal === 1 && !display.standingsId) await sendAllFor(sectionId, "The reveal");
      setReply({ display: await command<Display>(path, { method: "PATCH", body, expect: "revealed" }).finally(rereadBoards), at: Date.now() });
    });
  const { tonight, hidden, until, hiddenAgainUntil, revealed, standingsId } = display;
  const step = nextStep(display);
  const doubts = revealed === 0 && !standingsId && doubtsAbout(s, sectionId);
  const hideAgain = (): void => change({ hidden: true, days: daysUntil(hiddenAgainUntil ?? until) });
  return (
    <section class="card display" aria-label="What boards and links show">
      <h2>{sectionName(s, sectionId)} on boards and links</h2>
      {display.standings && <p>The reveal is of {display.standings}.</p>}
      <div class="buttons">
        {[false, true].map((choice) => (
          <Button key={String(choice)} action={action} aria-pressed={tonight === choice} disabled={revealed > 0 || Boolean(standingsId)} onClick={() => change({ tonight: choice })}>
            {choice ? "Tonight’s points" : "Totals"}
          </Button>
        ))}
      </div>
      {hidden ? (
        <>
          <p class="note">
            {step ? "The scores are hidden until" : "The winner stays up until"} {until && moment(until)}.
            {hiddenAgainUntil ? ` The totals then stay hidden until ${moment(hiddenAgainUntil)}.` : revealed > 0 && (step ? " The live scores return 15 minutes after the winner." : " The live scores then return.")}
          </p>
          {/* A new key makes a new button for each step, which the second half of a double tap cannot press. The id passes the focus on to it. */}
          {step && doubts && <Confirm action={action} text={step} question={`The winner may be wrong. ${doubts}`} onConfirm={() => change({ reveal: 1 })} />}
          {step && !doubts && (
            <Button key={revealed} id="reveal" action={action} class="primary" onClick={() => change({ reveal: revealed + 1 })}>
              {step}
            </Button>
          )}
          {step || hiddenAgainUntil ? (
            <Confirm action={action} text="Show all the scores" question="Every board and link will show them at once, with no reveal." onConfirm={() => change({ hidden: false })} />
          ) : (
            <Button action={action} onClick={() => change({ hidden: false })}>
              Back to live scores
            </Button>
          )}
          {revealed > 0 && (
            <Button key="again" action={action} onClick={standingsId ? () => change({ standingsId }) : hideAgain}>
              Hide them again
            </Button>
          )}
          {standingsId && (
            <Button key="leave" action={action} onClick={hideAgain}>
              End this reveal, and keep the scores hidden
            </Button>
          )}
          <Reach boards={boards} sectionId={sectionId} revealing={revealed > 0} />
        </>
      ) : (
        <div class="fields">
          <label>
            Hide for
            <select value={days} onChange={(event) => setDays(Number(event.currentTarget.value))}>
              {lengths.map(([value, words]) => (
                <option key={value} value={value}>
                  {words}
                </option>
              ))}
            </select>
          </label>
          <Button action={action} onClick={() => change({ hidden: true, days })}>
            Hide the scores
          </Button>
        </div>
      )}
      <Problem text={action.error} />
    </section>
  );
}

/** Reads the display again when it ends by itself, which the server does not announce. */
function useRereadAt(until?: string): void {
  useEffect(() => {
    const wait = Date.parse(until ?? "") - serverNow() + 500;
    // A timer of over 24 days would fire at once.
    if (!(wait < dayMs)) return;
    const timer = setTimeout(rereadBoards, wait);
    return () => clearTimeout(timer);
  }, [until]);
}
