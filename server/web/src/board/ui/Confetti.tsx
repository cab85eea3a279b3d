import { useEffect, useRef, useState } from "preact/hooks";
import { colours } from "../../common/colours.ts";
import type { Standing } from "../scores.ts";
import type { Celebration } from "./Celebration.tsx";
import { drawable } from "./layout.ts";

/** A burst is small, since each piece in the air is a layer for the browser to draw. */
const piecesInBurst = 20;
const burstEveryMs = 1200;
const flightMs = 2300;
const bursts = { lead: 1, winner: 4 };

const between = (low: number, high: number): number => low + Math.random() * (high - low);

/** Throws one piece from a bottom corner, and removes it once it has fallen and faded. */
function throwPiece(sky: HTMLElement, patrol: Standing, i: number): void {
  const emblem = i % 5 === 0 ? drawable(patrol.emblem) : undefined;
  const className = emblem ? "emoji" : i % 3 === 0 ? colours[i % colours.length] : patrol.colour;
  const piece = sky.appendChild(Object.assign(document.createElement("i"), { className, textContent: emblem ?? "" }));
  const [start, direction] = i % 2 === 0 ? [0, 1] : [innerWidth, -1];
  const [across, up, spin] = [between(0.06, 0.62) * innerWidth * direction, between(0.45, 1) * innerHeight, between(-1, 1) * (emblem ? 90 : 900)];
  const at = (part: number, height: number) => `translate(${start + across * part}px, ${-height}px) rotate(${spin * part}deg)`;
  const path = [
    { transform: at(0, 0), opacity: 1, easing: "cubic-bezier(0.1, 0.7, 0.4, 1)" },
    { transform: at(0.75, up), opacity: 1, easing: "ease-in", offset: 0.4 },
    { transform: at(1, up - 0.45 * innerHeight), opacity: 0 },
  ];
  piece.animate(path, flightMs).onfinish = () => piece.remove();
}

/** Is in the patrols' colours, with their emblems. A lead that changes hands again meanwhile throws no more. */
export function Confetti(celebration: Celebration) {
  const sky = useRef<HTMLDivElement>(null);
  const [{ kind, patrols }] = useState(celebration);
  // This runs after the frame that shows the new totals, and so does not delay it.
  useEffect(() => {
    const element = sky.current;
    if (!element || matchMedia("(prefers-reduced-motion: reduce)").matches) return;
    const burst = () => {
      // Each patrol gets a pair of pieces in turn, one from each side.
      for (let i = 0; i < piecesInBurst; i++) throwPiece(element, patrols[Math.floor(i / 2) % patrols.length] ?? patrols[0], i);
    };
    const timers = Array.from({ length: bursts[kind] }, (_, i) => setTimeout(burst, i * burstEveryMs));
    return () => timers.forEach(clearTimeout);
  }, [kind, patrols]);
  return <div class="confetti" ref={sky} aria-hidden="true" />;
}
