// The board's sounds are made from notes, so there is nothing to fetch.
import type { News } from "./news.ts";
import { loadSound, saveSound } from "./storage.ts";

/** Semitones above the C over middle C, when it starts, and how long it rings, both in seconds. */
type Note = [pitch: number, start: number, length: number];

const tunes: Record<News | "timer", Note[]> = {
  award: [[7, 0, 0.12], [12, 0.07, 0.3]],
  place: [[-5, 0, 0.2], [0, 0.14, 0.6]],
  lead: [[0, 0, 0.15], [4, 0.09, 0.15], [7, 0.18, 0.15], [12, 0.27, 0.7]],
  winner: [[-5, 0, 0.2], [0, 0.16, 0.2], [4, 0.32, 0.2], [7, 0.48, 0.4], [4, 0.8, 0.2], [0, 0.96, 1.6], [7, 0.96, 1.6], [12, 0.96, 1.6]],
  timer: [0, 0.2, 0.4, 1, 1.2, 1.4, 2, 2.2, 2.4].map((start) => [9, start, 0.3]),
};

/** It exists only while sound is switched on. */
let audio: AudioContext | undefined;

/** Tells of each change of `soundState`, by the event "change". */
export const soundEvents = new EventTarget();
const announce = () => soundEvents.dispatchEvent(new Event("change"));

/** Sound is `held` if it is switched on, but the browser allows none until someone presses a key or taps the page. */
export const soundState = (): "off" | "held" | "on" => (!audio ? "off" : audio.state === "running" ? "on" : "held");

export function switchSound(on: boolean): void {
  void audio?.close();
  audio = on ? new AudioContext() : undefined;
  audio?.addEventListener("statechange", announce);
  saveSound(on);
  announce();
}

/** Switches sound on if it was on before the page loaded. */
export function restoreSound(): void {
  if (loadSound()) switchSound(true);
  for (const gesture of ["click", "keyup"]) addEventListener(gesture, () => void audio?.resume());
}

/** Plays nothing while sound is held, or the notes would all come at once later. */
export function play(tune: keyof typeof tunes): void {
  if (audio?.state !== "running") return;
  for (const [pitch, start, length] of tunes[tune]) {
    const at = audio.currentTime + start;
    const tone = new OscillatorNode(audio, { type: "triangle", frequency: 523.25 * 2 ** (pitch / 12) });
    const volume = new GainNode(audio);
    volume.gain.setValueAtTime(0, at).linearRampToValueAtTime(0.3, at + 0.01).exponentialRampToValueAtTime(0.005, at + length);
    tone.connect(volume).connect(audio.destination);
    tone.start(at);
    tone.stop(at + length);
  }
}

/** Switches sound on, and plays one by which to set the volume. */
export async function trySound(): Promise<void> {
  switchSound(true);
  await audio?.resume();
  play("award");
}
