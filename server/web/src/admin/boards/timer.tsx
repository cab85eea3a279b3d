import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import { serverNow } from "../../common/clock.ts";
import { digits, secondsLeft } from "../../common/countdown.ts";
import type { Scoreboard, TimerCommand, TimerReply } from "../data/types.ts";
import { Button, useAction, type Action } from "../ui/action.tsx";
import { send } from "./board-api.ts";
import { Problem } from "../ui/parts.tsx";

const presetMinutes = [1, 2, 5, 10];
const longestSeconds = 86_400;

/** `listedAtMs` is when the server read `board`, on its own clock. */
export function Timer({ board, listedAtMs }: { board: Scoreboard; listedAtMs: number }): VNode {
  const action = useAction({ inTurn: true });
  // On a slow link the reply to a command is newer than the list for a while.
  const [reply, setReply] = useState<TimerReply>();
  const { timer } = reply && reply.nowMs > listedAtMs ? reply : board;
  const left = secondsLeft(timer, serverNow());
  const paused = timer.state === "paused";
  const [, redraw] = useState(0);
  const ticking = left !== undefined && !paused;
  useEffect(() => {
    if (!ticking) return;
    const ticker = setInterval(() => redraw((n) => n + 1), 200);
    return () => clearInterval(ticker);
  }, [ticking]);
  const run = (body: TimerCommand): void => action.run(() => send<TimerReply>(`/${board.id}/timer`, { body: { timerId: timer.id, ...body }, expect: "timer" }).then(setReply));

  return (
    <div class="timer">
      {left !== undefined && (
        <>
          <p class="countdown" role="timer">
            {digits(left)}
            {paused && <small>Paused</small>}
          </p>
          <div class="buttons">
            {left > 0 && (
              <Button key={timer.state} action={action} class="primary" onClick={() => run({ command: paused ? "resume" : "pause" })}>
                {paused ? "Resume" : "Pause"}
              </Button>
            )}
            <Button action={action} onClick={() => run({ command: "reset" })}>
              Reset
            </Button>
          </div>
        </>
      )}
      <StartForm hidden={Boolean(left)} action={action} onStart={(duration) => run({ command: "start", duration, ifIdle: true })} />
      {Boolean(left) && !board.online && <small>The board gets the timer when it is next online.</small>}
      <Problem text={action.error} />
    </div>
  );
}

/** Returns the seconds that were typed, or what is wrong with them. */
function readDuration(minutes: string, seconds: string): number | string {
  if (!/^\s*\d*\s*$/.test(minutes) || !/^\s*\d*\s*$/.test(seconds)) return "Use whole numbers. For a minute and a half, put 1 in Minutes and 30 in Seconds.";
  const total = Number(minutes) * 60 + Number(seconds);
  return total > longestSeconds ? "The timer can run for up to 24 hours." : total;
}

/** It stays mounted while the timer runs, so that the next round starts with the same time. */
function StartForm({ hidden, action, onStart }: { hidden: boolean; action: Action; onStart: (seconds: number) => void }): VNode | null {
  const [typed, setTyped] = useState({ Minutes: "5", Seconds: "0" });
  if (hidden) return null;
  const duration = readDuration(typed.Minutes, typed.Seconds);
  const problem = typeof duration === "string" ? duration : undefined;
  return (
    <form
      class="stack"
      aria-label="Timer"
      onSubmit={(event) => {
        event.preventDefault();
        if (typeof duration === "number" && duration > 0) onStart(duration);
      }}
    >
      <h3>Timer</h3>
      <div class="buttons">
        {presetMinutes.map((minutes) => (
          <button key={minutes} type="button" class="preset" aria-pressed={duration === minutes * 60} onClick={() => setTyped({ Minutes: String(minutes), Seconds: "0" })}>
            {minutes} min
          </button>
        ))}
      </div>
      <div class="fields">
        {(["Minutes", "Seconds"] as const).map((unit) => (
          <label key={unit}>
            {unit}
            <input
              inputMode="numeric"
              autocomplete="off"
              value={typed[unit]}
              aria-invalid={Boolean(problem)}
              onFocus={(event) => event.currentTarget.select()}
              onInput={(event) => setTyped({ ...typed, [unit]: event.currentTarget.value })}
            />
          </label>
        ))}
        <Button action={action} class="primary" disabled={Boolean(problem) || duration === 0}>
          Start
        </Button>
      </div>
      <Problem text={problem} />
    </form>
  );
}
