import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { serverNow } from "../../common/clock.ts";
import { digits, secondsLeft } from "../../common/countdown.ts";
import { contest, type Scores } from "../scores.ts";
import { play } from "../sound.ts";
import type { View } from "../view.ts";
import { NewLeader, useCelebration, Winner } from "./Celebration.tsx";
import { Confetti } from "./Confetti.tsx";
import { FullScreen, SoundSwitch } from "./Controls.tsx";
import { Ranking } from "./Ranking.tsx";

export function Screen({ view, hasSound }: { view: View; hasSound: boolean }) {
  const { pairing, snapshot, reasons, trouble, timer = {} } = view;
  const scores = snapshot?.scores;
  const seconds = secondsLeft(timer, serverNow());
  useRedraw(seconds === undefined ? 10_000 : 100);
  const celebration = useCelebration(view.fetched ? scores : undefined);
  // The timer's ticks leave this alone. A new key keeps the step from totals to tonight's points from being shown as an award.
  const ranking = useMemo(() => scores && <Ranking key={contest(scores)} scores={scores} reasons={reasons} />, [scores, reasons]);
  if (pairing) return <Pairing key={pairing.code} {...pairing} trouble={trouble?.title} />;

  return (
    <main class="screen">
      <header>
        <div class="heading">
          <h1>{scores ? title(scores) : "Scoreboard"}</h1>
          <div aria-live="polite">{celebration?.kind === "lead" && <NewLeader key={celebration.patrols[0].id} patrol={celebration.patrols[0]} />}</div>
        </div>
        <p class="status" role="status">
          {snapshot && trouble && `${trouble.title}. Scores from ${ago(Date.now() - snapshot.asOf)}.`}
        </p>
        {hasSound && <SoundSwitch />}
        <FullScreen />
      </header>
      {seconds !== undefined && <Countdown seconds={seconds} paused={timer.remainingMs !== undefined} />}
      {scores?.display?.hidden && <Winner scores={scores} />}
      {scores?.patrols.length ? (
        ranking
      ) : (
        <div class="notice">
          <h2>{scores?.display?.hidden ? "The scores are hidden" : scores ? "No patrols yet" : (trouble?.title ?? "Connecting")}</h2>
          {!scores && <p>{trouble?.advice}</p>}
        </div>
      )}
      {celebration && <Confetti key={celebration.kind} {...celebration} />}
    </main>
  );
}

const title = ({ section, display }: Scores): string => (display?.tonight ? `${section.name} tonight` : section.name);

function Pairing({ code, uri, trouble }: { code: string; uri: string; trouble?: string }) {
  const [tries, setTries] = useState(0);
  return (
    <main class="pairing">
      <img
        key={tries}
        src={`/device/qr?code=${encodeURIComponent(code)}`}
        alt="QR code for pairing"
        onError={() => setTimeout(() => setTries(tries + 1), 5000)}
      />
      <div>
        <h1>Pair this scoreboard</h1>
        <p>
          Leaders: scan the code, or go to <strong>{uri.replace(/^https:\/\//, "")}</strong> and enter
        </p>
        <p class="code">{code}</p>
        <p class="status" role="status">
          {trouble && `${trouble}. This screen keeps trying, and cannot be paired meanwhile.`}
        </p>
      </div>
    </main>
  );
}

function Countdown({ seconds, paused }: { seconds: number; paused: boolean }) {
  const text = digits(seconds);
  const state = paused ? "paused" : seconds === 0 ? "finished" : seconds <= 10 ? "ending" : "running";
  // A board that starts at 0:00, or hears of the timer only then, stays quiet.
  const before = useRef(seconds);
  useEffect(() => {
    if (seconds === 0 && before.current > 0) play("timer");
    before.current = seconds;
  }, [seconds]);
  return (
    <div class={`timer ${state}${seconds < 3600 ? "" : " hours"}`} role="timer">
      {paused && <span class="pause" role="img" aria-label="Paused" />}
      {text.split("").map((sign, i) => (
        <span key={i} class={sign === ":" ? undefined : "digit"}>
          {sign}
        </span>
      ))}
    </div>
  );
}

function useRedraw(every: number): void {
  const [, setTick] = useState(0);
  useEffect(() => {
    const ticker = setInterval(() => setTick((tick) => tick + 1), every);
    return () => clearInterval(ticker);
  }, [every]);
}

function ago(ms: number): string {
  // A television's clock may have gone back since, as when it starts with no network.
  if (ms < -1000) return "earlier";
  const minutes = Math.floor(ms / 60_000);
  if (minutes < 1) return "under a minute ago";
  const [count, unit] = minutes < 120 ? [minutes, "minute"] : minutes < 2880 ? [Math.floor(minutes / 60), "hour"] : [Math.floor(minutes / 1440), "day"];
  return `${count} ${unit}${count === 1 ? "" : "s"} ago`;
}
