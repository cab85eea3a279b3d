import { useLayoutEffect, useState } from "preact/hooks";
import { soundEvents, soundState, switchSound, trySound } from "../sound.ts";

const Icon = ({ path }: { path: string }) => (
  <svg viewBox="0 0 16 16" aria-hidden="true">
    <path d={path} />
  </svg>
);

export function FullScreen() {
  if (!document.fullscreenEnabled) return null;
  return (
    <button class="control" aria-label="Full screen" onClick={() => void document.documentElement.requestFullscreen().catch(() => undefined)}>
      <Icon path="M2 6V2h4m4 0h4v4m0 4v4h-4m-4 0H2v-4" />
    </button>
  );
}

export function SoundSwitch() {
  const [state, setState] = useState(soundState);
  useLayoutEffect(() => {
    const follow = () => setState(soundState());
    soundEvents.addEventListener("change", follow);
    return () => soundEvents.removeEventListener("change", follow);
  }, []);
  return (
    <button class={`control ${state}`} aria-label="Sound" aria-pressed={state !== "off"} onClick={() => (state === "on" ? switchSound(false) : void trySound())}>
      {state === "held" && "Press any key for sound"}
      <Icon path={`M1 6v4h2.5L7 13V3L3.5 6z${state === "off" ? "M10 5.5l5 5m0-5l-5 5" : "M9.5 5.5a3.5 3.5 0 0 1 0 5M12 3a7 7 0 0 1 0 10"}`} />
    </button>
  );
}
