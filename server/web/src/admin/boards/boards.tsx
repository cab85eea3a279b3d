import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { assume, serverNow } from "../../common/clock.ts";
import { rereadBoards, sectionsOf, type ScreenProps } from "../data/state.ts";
import "./boards.css";
import type { Scoreboard, ScoreboardList } from "../data/types.ts";
import { moment } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { boardsPath, change } from "./board-api.ts";
import { JoinSheet, PairSheet, ShareSheet } from "./board-codes.tsx";
import { DisplayCard } from "./board-display.tsx";
import { BoardSheet, ShowNowSheet, type BoardSheetProps } from "./board-forms.tsx";
import { GoneBoards } from "./board-gone.tsx";
import { describeNight, nightsInOrder } from "./board-nights.tsx";
import { useRemote } from "../ui/hooks.ts";
import { Empty, explain, Icon, Missing, Problem } from "../ui/parts.tsx";
import { Timer } from "./timer.tsx";

type BoardSheetType = (props: BoardSheetProps) => VNode;

const presence = ({ online, lastSeenAt }: Scoreboard): string => (online ? "Online" : lastSeenAt ? `Offline, last seen ${moment(lastSeenAt)}` : "Not seen yet");

export function Boards({ s, sectionId }: ScreenProps): VNode {
  const { data, at = 0, failure } = useRemote<ScoreboardList>(boardsPath, "scoreboards", s.boardsTick + s.scoresTick);
  const [adding, setAdding] = useState<"pair" | "join">();
  const [open, setOpen] = useState<{ Sheet: BoardSheetType; id: string }>();
  const nowMs = data?.nowMs ?? at;
  // Until the socket's pings say better, as when the app is opened with no signal, the list tells the server's time.
  useMemo(() => assume(nowMs - at), [nowMs, at]);
  useRereadAtSwitch(data);
  if (!data) return <Missing what="your boards" failure={failure} />;

  const sections = sectionsOf(s.account);
  const boards = data.scoreboards;
  const opened = boards.find(({ id }) => id === open?.id);
  const shared = { sections, sectionId };
  return (
    <>
      {failure && <Problem text={`${explain(failure)} This is how things stood at ${moment(at)}.`} />}
      <GoneBoards userId={s.account?.userId ?? 0} boards={boards} />
      <DisplayCard s={s} sectionId={sectionId} boards={boards} />
      {boards.length === 0 && (
        <Empty icon="boards" title="No boards yet">
          <p>Any TV or tablet can show the scores and a timer.</p>
        </Empty>
      )}
      {boards.map((board) => (
        <Card key={board.id} board={board} listedAtMs={nowMs} onOpen={(Sheet) => setOpen({ Sheet, id: board.id })} />
      ))}
      <section class="card">
        <p>
          On the screen in your hall, open{" "}
          <a href="/board" target="_blank">
            {location.host}/board
          </a>
          . It shows a code.
        </p>
        <button class={boards.length === 0 ? "primary" : ""} onClick={() => setAdding("pair")}>
          Pair a board
        </button>
        {Boolean(s.account?.sections?.length) && <button onClick={() => setAdding("join")}>Join a shared board</button>}
      </section>
      {adding === "pair" && <PairSheet {...shared} onClose={() => setAdding(undefined)} />}
      {adding === "join" && <JoinSheet {...shared} onClose={() => setAdding(undefined)} />}
      {open && opened && <open.Sheet {...shared} board={opened} onClose={() => setOpen(undefined)} />}
    </>
  );
}

/** Reads the list again when a meeting night begins or ends, which the server does not announce. */
function useRereadAtSwitch(list?: ScoreboardList): void {
  useEffect(() => {
    const next = Math.min(...(list?.scoreboards ?? []).map(({ until }) => (until ? Date.parse(until) : Infinity)));
    if (next === Infinity) return;
    const timer = setTimeout(rereadBoards, Math.max(0, next - serverNow()) + 500);
    return () => clearTimeout(timer);
  }, [list]);
}

function Card({ board, listedAtMs, onOpen }: { board: Scoreboard; listedAtMs: number; onOpen: (sheet: BoardSheetType) => void }): VNode {
  const action = useAction();
  const { current, until, overridden, manages, guests, pairedBy } = board;
  const mayChange = manages || Boolean(current?.canChange);
  return (
    <section class="card board" aria-label={board.name}>
      <div class="line">
        <div>
          <h2>{board.name}</h2>
          <small>
            <Icon name={board.online ? "done" : "warning"} /> {presence(board)} · shows {current && !board.unconfirmed ? current.name : "nothing"}
            {overridden && until && ` until ${moment(until)}`}
          </small>
        </div>
        <button aria-label={`Edit ${board.name}`} onClick={() => onOpen(BoardSheet)}>
          Edit
        </button>
      </div>
      {board.unconfirmed && (
        <p class="note">
          On hold since the server was restored from a backup. {manages ? "Confirm it if it is still your board, or else unpair it under Edit." : "A leader of its own section must confirm it."}
        </p>
      )}
      {board.unconfirmed && manages && (
        <Button action={action} class="primary" onClick={() => action.run(() => change(board, { confirm: true }), "The board shows the scores again.")}>
          Confirm the board
        </Button>
      )}
      {board.waiting && <p class="note">Waiting for the board to connect. If it now shows a different code, it was restarted: unpair this one, and pair with the new code.</p>}
      {board.notices.map((notice) => (
        <Problem key={notice} text={`This board cannot read OSM, so it shows the last scores. ${notice}`} />
      ))}
      <div>
        {nightsInOrder(board).map((night) => (
          <small key={night.slot.day + night.slot.start}>{describeNight(night)}</small>
        ))}
        <small>
          {pairedBy && `Paired by ${pairedBy}. `}
          {guests.length > 0 && `Shared with ${guests.map(({ name }) => name).join(", ")}.`}
        </small>
      </div>
      <div class="buttons">
        <button onClick={() => onOpen(ShowNowSheet)}>Show now…</button>
        {manages && <button onClick={() => onOpen(ShareSheet)}>Share</button>}
        {overridden && mayChange && (
          <Button action={action} onClick={() => action.run(() => change(board, { endShowNow: true, revision: board.revision }), "The board is back to normal.")}>
            Back to normal
          </Button>
        )}
      </div>
      <Problem text={action.error} />
      {mayChange ? <Timer board={board} listedAtMs={listedAtMs} /> : <small>You can run the timer while the board shows your section.</small>}
    </section>
  );
}
