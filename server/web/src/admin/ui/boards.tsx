import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { sectionsOf, type ScreenProps } from "../state.ts";
import type { Scoreboard, ScoreboardList } from "../types.ts";
import { moment } from "../words.ts";
import { BoardSheet, boardsPath, days, PairSheet } from "./board-forms.tsx";
import { useRemote } from "./hooks.ts";
import { Empty, explain, Icon, Missing, Problem } from "./parts.tsx";
import { Timer } from "./timer.tsx";

const presence = ({ online, lastSeenAt }: Scoreboard): string => (online ? "Online" : lastSeenAt ? `Offline, last seen ${moment(lastSeenAt)}` : "Not seen yet");

export function Boards({ s, sectionId }: ScreenProps): VNode {
  const { data, at = 0, failure } = useRemote<ScoreboardList>(boardsPath, "scoreboards", s.boardsTick + s.scoresTick);
  const [pairing, setPairing] = useState(false);
  const [editingId, setEditingId] = useState<string>();
  if (!data) return <Missing what="your boards" failure={failure} />;
  const sections = sectionsOf(s.account);
  const nameOf = (id: number | null): string => (id === null ? "nothing" : (sections.find((section) => section.id === id)?.name ?? "another leader's section"));
  const editing = data.scoreboards.find(({ id }) => id === editingId);
  return (
    <>
      {failure && <Problem text={`${explain(failure)} This is how things stood at ${moment(at)}.`} />}
      {data.scoreboards.length === 0 && (
        <Empty icon="boards" title="No boards yet">
          <p>Any TV or tablet can show the scores and a timer.</p>
        </Empty>
      )}
      {data.scoreboards.map((board) => (
        <section key={board.id} class="card" aria-label={board.name}>
          <div class="line">
            <div>
              <h2>{board.name}</h2>
              <small>
                <Icon name={board.online ? "done" : "warning"} /> {presence(board)} · shows {nameOf(board.currentSectionId)}
              </small>
              {board.schedule.map(({ day, start, end, sectionId }) => (
                <small key={day + start}>
                  {days[day]} {start}–{end}: {nameOf(sectionId)}
                </small>
              ))}
            </div>
            <button aria-label={`Edit ${board.name}`} onClick={() => setEditingId(board.id)}>
              Edit
            </button>
          </div>
          <Timer board={board} at={at} />
        </section>
      ))}
      <section class="card">
        <p>
          On the screen in your hall, open{" "}
          <a href="/board" target="_blank">
            {location.host}/board
          </a>
          . It shows a code.
        </p>
        <button class={data.scoreboards.length === 0 ? "primary" : ""} onClick={() => setPairing(true)}>
          Pair a board
        </button>
      </section>
      {pairing && <PairSheet sections={sections} sectionId={sectionId} onClose={() => setPairing(false)} />}
      {editing && <BoardSheet board={editing} sections={sections} onClose={() => setEditingId(undefined)} />}
    </>
  );
}
