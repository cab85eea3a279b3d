import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { fontReady } from "../font.ts";
import { lineup, standings, type Reasons, type Scores, type Standing } from "../scores.ts";
import { Crown, Emblem } from "./Emblem.tsx";
import { emblemWidth, layOut, measure, nameSize, reasonStyle, type Layout } from "./layout.ts";

const signed = (points: number) => String(points).replace("-", "−");
const gain = (points: number) => (points > 0 ? `+${points}` : signed(points));

export function Ranking({ scores, reasons }: { scores: Scores; reasons?: Reasons }) {
  const list = useRef<HTMLOListElement>(null);
  const [box, setBox] = useState<{ width: number; height: number }>();
  useLayoutEffect(() => {
    const element = list.current;
    if (!element) return;
    const remeasure = () => setBox({ width: element.clientWidth, height: element.clientHeight });
    const observer = new ResizeObserver(remeasure);
    observer.observe(element);
    void fontReady.then(remeasure);
    // The emoji font comes only once something needs it.
    document.fonts.addEventListener("loadingdone", remeasure);
    return () => {
      observer.disconnect();
      document.fonts.removeEventListener("loadingdone", remeasure);
    };
  }, []);

  const patrols = standings(scores);
  const names = lineup(scores).map(({ name }) => measure(name));
  const unrevealed = Array.from({ length: names.length - patrols.length }, (_, position) => position);
  const totalWidth = Math.max(...patrols.map(({ total }) => measure(signed(total).replace(/\d/g, "0"))));
  const emblems = lineup(scores).some(({ id }) => scores.settings.patrolEmblems?.[id]);
  const layout = box && layOut(box.width, box.height, names, totalWidth + (emblems ? emblemWidth : 0));
  const highest = Math.max(1, ...patrols.map(({ total }) => total));
  // While all are level, as at the start of a term, nobody leads.
  const contested = Boolean(scores.display?.hidden) || patrols.some(({ place }) => place > 1);
  // Rows keep their order in the document, since moving one would cut its slide short.
  return (
    <ol class={scores.display?.hidden ? "ranking reveal" : "ranking"} ref={list} aria-label="Patrols">
      {layout &&
        unrevealed.map((position) => (
          <li key={`unrevealed ${position}`} class="patrol unrevealed" style={rowStyle(position, layout)} aria-hidden="true">
            ?
          </li>
        ))}
      {layout &&
        patrols.map((patrol) => (
          <Row
            key={patrol.id}
            patrol={patrol}
            layout={layout}
            share={Math.max(0, patrol.total) / highest}
            rank={contested && patrol.place === 1 ? (scores.display?.hidden ? "winner" : "leader") : undefined}
            reason={reasons?.[patrol.id]}
            emblems={emblems}
          />
        ))}
    </ol>
  );
}

function rowStyle(position: number, layout: Layout) {
  const x = Math.floor(position / layout.rows) * (layout.rowWidth + layout.gap);
  const y = layout.top + (position % layout.rows) * (layout.rowHeight + layout.gap);
  // A layer that lies between pixels is blurred, and slower to draw.
  const px = (length: number) => `${Math.round(length)}px`;
  return { width: px(layout.rowWidth), height: px(layout.rowHeight), fontSize: `${layout.fontSize}px`, transform: `translate(${px(x)}, ${px(y)})` };
}

interface RowProps {
  patrol: Standing;
  layout: Layout;
  /** Its total, as a part of the highest. */
  share: number;
  rank?: "leader" | "winner";
  reason?: Reasons[string];
  /** Whether the rows have room for emblems. */
  emblems: boolean;
}

function Row({ patrol, layout, share, rank, reason, emblems }: RowProps) {
  const change = useChange(patrol.total);
  // A part that has the total in its key is made anew by each award, which restarts its animation.
  return (
    <li class={["patrol", patrol.colour, change && "changed", rank].filter(Boolean).join(" ")} style={rowStyle(patrol.position, layout)}>
      <span class={share === 1 ? "bar full" : "bar"} style={{ transform: `scaleX(${share})` }} />
      {change > 0 && <span class="flash" key={`flash ${patrol.total}`} />}
      <span class="place">
        {rank && <Crown />}
        {patrol.place}
      </span>
      {change !== 0 && (
        <span class="change" aria-hidden="true">
          <span style={{ fontSize: `${Math.min(1, 1.6 / measure(gain(change)))}em` }}>{gain(change)}</span>
        </span>
      )}
      {emblems && <Emblem key={`emblem ${patrol.total}`} patrol={patrol} />}
      <span class={reason ? "label explained" : "label"}>
        <bdi class="name" style={{ fontSize: `${nameSize(measure(patrol.name), layout)}em` }}>
          {patrol.name}
        </bdi>
        {reason && (
          <span class="reason" key={reason.note} style={reasonStyle(measure(`${gain(reason.points)} ${reason.note}`), layout)}>
            {gain(reason.points)} <bdi>{reason.note}</bdi>
          </span>
        )}
      </span>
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
