import { useEffect, useState } from "preact/hooks";
import { serverNow } from "../../common/clock.ts";
import { digits, secondsLeft } from "../../common/countdown.ts";
import { standings, type Scores } from "../scores.ts";
import type { View } from "../view.ts";
import { Ranking } from "./Ranking.tsx";

export function Screen({ view }: { view: View }) {
  const { pairing, snapshot, trouble, timer = {} } = view;
  const seconds = secondsLeft(timer, serverNow());
  useRedraw(seconds === undefined ? 10_000 : 100);
  if (pairing) return <Pairing key={pairing.code} {...pairing} trouble={trouble?.title} />;

  const scores = snapshot?.scores;
  return (
    <main class="screen">
      <header>
        <h1>{scores ? title(scores) : "Scoreboard"}</h1>
        <p class="status" role="status">
          {snapshot && trouble && `${trouble.title}. Scores from ${ago(Date.now() - snapshot.asOf)}.`}
        </p>
        <FullScreen />
      </header>
      {seconds !== undefined && <Countdown seconds={seconds} paused={timer.remainingMs !== undefined} />}
      {scores?.display?.hidden && <Winner scores={scores} />}
      {scores?.patrols.length ? (
        // A new key keeps the step from totals to tonight's points from being shown as an award.
        <Ranking key={[scores.section.id, scores.display?.tonight, scores.display?.hidden].join()} scores={scores} />
      ) : (
        <div class="notice">
          <h2>{scores?.display?.hidden ? "The scores are hidden" : scores ? "No patrols yet" : (trouble?.title ?? "Connecting")}</h2>
          {!scores && <p>{trouble?.advice}</p>}
        </div>
      )}
    </main>
  );
}

const title = ({ section, display }: Scores): string => (display?.tonight ? `${section.name} tonight` : section.name);

/** Names the winner once a reveal has reached them. Its room is kept until then, so that the rows do not move. */
function Winner({ scores }: { scores: Scores }) {
  if (!scores.patrols.length) return null;
  const winners = standings(scores).filter(({ place }) => place === 1);
  const [first, second] = winners;
  return (
    <h2 class="result" aria-live="polite">
      {!first ? "The results" : second ? `${winners.length} joint winners!` : <bdi class={first.colour}>Winner: {first.name}!</bdi>}
    </h2>
  );
}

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
          {trouble && `${trouble}. Pairing needs this screen to reach the server.`}
        </p>
      </div>
    </main>
  );
}

function Countdown({ seconds, paused }: { seconds: number; paused: boolean }) {
  const text = digits(seconds);
  const state = paused ? "paused" : seconds === 0 ? "finished" : seconds <= 10 ? "ending" : "running";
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

function FullScreen() {
  if (!document.fullscreenEnabled) return null;
  return (
    <button class="full-screen" aria-label="Full screen" onClick={() => void document.documentElement.requestFullscreen().catch(() => undefined)}>
      <svg viewBox="0 0 16 16" aria-hidden="true">
        <path d="M2 6V2h4m4 0h4v4m0 4v4h-4m-4 0H2v-4" />
      </svg>
    </button>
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
