import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { Scoreboard, TimerCommand, TimerReply } from "../types.ts";
import { changeBoard } from "./board-forms.tsx";
import { useAction } from "./action.tsx";
import { Problem } from "./parts.tsx";

const longestSeconds = 86_400;

/** Reads minutes, as 5, 1.5 or 1:30. It returns seconds, or 0 for anything else. */
function readDuration(text: string): number {
  const [, minutes, seconds] = /^(\d*[.,]?\d+)(?::([0-5]\d))?$/.exec(text.trim()) ?? [];
  const total = Math.round(Number(minutes?.replace(",", ".")) * 60 + Number(seconds ?? 0));
  return total <= longestSeconds ? total : 0;
}

/** `at` is when the server's word on the timer arrived. */
export function Timer({ board, at }: { board: Scoreboard; at: number }): VNode {
  const action = useAction();
  const [minutes, setMinutes] = useState("5");
  const [, redraw] = useState(0);
  const { state, remaining } = board.timer;
  const left = state === "running" ? Math.max(0, remaining - Math.max(0, Math.floor((Date.now() - at) / 1000))) : remaining;
  const ticking = state === "running" && left > 0;
  useEffect(() => {
    if (!ticking) return;
    const timer = setInterval(() => redraw(Date.now()), 250);
    return () => clearInterval(timer);
  }, [ticking]);
  const send = (body: TimerCommand): void => action.run(() => changeBoard<TimerReply>(`/${board.id}/timer`, { body, expect: "timer" }));
  const duration = readDuration(minutes);

  return (
    <>
      {state === "idle" || left === 0 ? (
        <form
          class="fields"
          onSubmit={(event) => {
            event.preventDefault();
            send({ command: "start", duration });
          }}
        >
          <label>
            Timer, in minutes
            <input inputMode="decimal" value={minutes} aria-invalid={duration === 0} onInput={(event) => setMinutes(event.currentTarget.value)} />
          </label>
          <button class="primary" disabled={duration === 0}>
            Start
          </button>
        </form>
      ) : (
        <div class="line">
          <p class="countdown" role="timer">
            {Math.floor(left / 60)}:{String(left % 60).padStart(2, "0")}
            {state === "paused" && <small>Paused</small>}
          </p>
          <button class="primary" onClick={() => send({ command: ticking ? "pause" : "resume" })}>
            {ticking ? "Pause" : "Resume"}
          </button>
          <button onClick={() => send({ command: "reset" })}>Reset</button>
        </div>
      )}
      {state !== "idle" && !board.online && <small>The board gets the timer when it is next online.</small>}
      <Problem text={duration === 0 && minutes.trim() !== "" ? "Give up to 1,440 minutes, as 5, 1.5 or 1:30." : action.error} />
    </>
  );
}
