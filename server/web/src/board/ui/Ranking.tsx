import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { fontReady } from "../font.ts";
import { lineup, standings, type Scores, type Standing } from "../scores.ts";
import { layOut, measure, nameSize, type Layout } from "./layout.ts";

const signed = (points: number) => String(points).replace("-", "−");

export function Ranking({ scores }: { scores: Scores }) {
  const list = useRef<HTMLOListElement>(null);
  const [box, setBox] = useState<{ width: number; height: number }>();
  useLayoutEffect(() => {
    const element = list.current;
    if (!element) return;
    const remeasure = () => setBox({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(remeasure);
    observer.observe(element);
    void fontReady.then(remeasure);
    return () => observer.disconnect();
  }, []);

  const patrols = standings(scores);
  const names = lineup(scores).map(({ name }) => measure(name));
  const unrevealed = Array.from({ length: names.length - patrols.length }, (_, position) => position);
  const totalWidth = Math.max(...patrols.map(({ total }) => measure(signed(total).replace(/\d/g, "0"))));
  const layout = box && layOut(box.width, box.height, names, totalWidth);
  // Rows keep their order in the document, since moving one would cut its slide short.
  return (
    <ol class={scores.display?.hidden ? "ranking reveal" : "ranking"} ref={list} aria-label="Patrols">
      {layout &&
        unrevealed.map((position) => (
          <li key={`unrevealed ${position}`} class="patrol unrevealed" style={rowStyle(position, layout)} aria-hidden="true">
            ?
          </li>
        ))}
      {layout && patrols.map((patrol) => <Row key={patrol.id} patrol={patrol} layout={layout} winner={Boolean(scores.display?.hidden) && patrol.place === 1} />)}
    </ol>
  );
}

function rowStyle(position: number, layout: Layout) {
  const x = Math.floor(position / layout.rows) * (layout.rowWidth + layout.gap);
  const y = layout.top + (position % layout.rows) * (layout.rowHeight + layout.gap);
  const px = (length: number) => `${length}px`;
  return { width: px(layout.rowWidth), height: px(layout.rowHeight), fontSize: px(layout.fontSize), transform: `translate(${x}px, ${y}px)` };
}

function Row({ patrol, layout, winner }: { patrol: Standing; layout: Layout; winner: boolean }) {
  const change = useChange(patrol.total);
  const changeText = change > 0 ? `+${change}` : signed(change);
  return (
    <li class={`patrol ${patrol.colour}${change ? " changed" : ""}${winner ? " winner" : ""}`} style={rowStyle(patrol.position, layout)}>
      <span class="place">{patrol.place}</span>
      {change !== 0 && (
        <span class="change" aria-hidden="true">
          <span style={{ fontSize: `${Math.min(1, 1.6 / measure(changeText))}em` }}>{changeText}</span>
        </span>
      )}
      <bdi class="name" style={{ fontSize: `${nameSize(measure(patrol.name), layout)}em` }}>
        {patrol.name}
      </bdi>
      <span class="dot-room">{patrol.pending && <span class="dot" role="img" aria-label="Has points on their way to OSM" />}</span>
      <span class="total" key={patrol.total}>
        {signed(patrol.total)}
      </span>
    </li>
  );
}

/** Returns by how much the total has changed, for a few seconds after it does. */
function useChange(total: number): number {
  const [settled, setSettled] = useState(total);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(total), 4000);
    return () => clearTimeout(timer);
  }, [total]);
  return total - settled;
}
