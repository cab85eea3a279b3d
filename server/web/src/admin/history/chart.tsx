import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { isCounted, sumOf, whenMade } from "../data/awards.ts";
import type { Row } from "../data/rows.ts";
import type { Award } from "../data/types.ts";
import { clock, day, figure, moment } from "../data/words.ts";

const [width, top, bottom, digitWidth] = [300, 8, 128, 6.5];
const eveningMs = 12 * 3600_000;
/** These tell apart patrols of one colour. */
const dashes = ["none", "7 4", "2 3", "9 3 2 3"];

type Drawn = Award & { at: number };

const whenApplied = ({ appliedAt }: Award): number => (appliedAt ? Date.parse(appliedAt) : Infinity);

const setsTotal = ({ seenInOsm, reset }: Award): boolean => Boolean(seenInOsm) || Boolean(reset);

/**
 * Returns awards in the order in which they were made. One that reached OSM after
 * an edit or a reset is drawn after that, since it was added to the new total.
 */
function inOrder(awards: Award[]): Drawn[] {
  const edits = awards.filter(setsTotal);
  const follows = (award: Award, edit: Award): boolean => !setsTotal(award) && edit.patrolId === award.patrolId && whenApplied(edit) <= whenApplied(award);
  return awards
    .map((award) => ({ ...award, at: Math.max(whenMade(award), ...edits.filter((edit) => follows(award, edit)).map((edit) => whenMade(edit) + 1)) }))
    .reverse()
    .sort((a, b) => a.at - b.at);
}

/** Returns a patrol's total at the end of a period that is over, if any of its awards from then recorded one. The server lists the last of a write first. */
function closingTotal(own: Award[]): number | undefined {
  const [last] = own.filter(({ after }) => after !== null).sort((a, b) => whenApplied(b) - whenApplied(a));
  return last && (last.after ?? 0) + sumOf(own.filter((award) => isCounted(award) && award.status !== "applied"));
}

/**
 * Works back from a patrol's last total by the points of its awards. The totals that
 * the server records follow the order of its writes, not the order of the awards.
 */
function lineOf(last: number, oldestFirst: Drawn[]): { first: number; steps: { at: number; total: number }[]; last: number } {
  const first = last - sumOf(oldestFirst);
  let total = first;
  return { first, steps: oldestFirst.map(({ at, points }) => ({ at, total: (total += points) })), last };
}

interface Props {
  awards: Award[];
  rows: Row[];
  /** Whether the leader has chosen a period, and whether that ended before today. */
  limited: boolean;
  over: boolean;
}

/** The patrols' totals over the awards that are loaded, by when those were made. */
export function Chart({ awards, rows, limited, over }: Props): VNode | null {
  const [whole, setWhole] = useState(limited);
  // A correction only puts back points that are drawn already.
  const all = inOrder(awards.filter((award) => isCounted(award) && !award.correction));
  if (all.length === 0) return null;
  const end = Math.max(...all.map(({ at }) => at));
  const evening = all.filter(({ at }) => end - at < eveningMs);
  const shown = whole ? all : evening;
  const start = Math.min(...shown.map(({ at }) => at));

  const lines = rows
    .flatMap((row, i) => {
      const own = ({ patrolId }: Award): boolean => patrolId === row.id;
      const last = over ? closingTotal(awards.filter(own)) : row.score + row.pendingDelta;
      const dash = dashes[rows.slice(0, i).filter(({ colour }) => colour === row.colour).length % dashes.length];
      return last === undefined ? [] : { row, dash, ...lineOf(last, shown.filter(own)) };
    })
    .sort((a, b) => b.last - a.last);
  if (lines.length === 0) return null;
  const totals = lines.flatMap(({ first, steps }) => [first, ...steps.map(({ total }) => total)]);
  const low = Math.min(...totals);
  const high = Math.max(...totals, low + 1);
  const left = 6 + digitWidth * Math.max(figure(low).length, figure(high).length);
  const x = (at: number): number => left + 8 + (end > start ? (at - start) / (end - start) : 0.5) * (width - left - 16);
  const y = (total: number): number => bottom - ((total - low) / (high - low)) * (bottom - top);
  const [from, to] = day(start) === day(end) ? [moment(start), clock(end)] : [day(start), day(end)];
  const summary = `Totals since ${moment(start)}, ending at ${lines.map(({ row, last }) => `${row.name} ${last}`).join(", ")}`;

  return (
    <section class="card">
      <div class="line">
        <h2>Totals over time</h2>
        {evening.length < all.length && <button onClick={() => setWhole(!whole)}>{whole ? "Last evening" : "Longer"}</button>}
      </div>
      <svg class="chart" viewBox={`0 0 ${width} ${bottom + 22}`} role="img" aria-label={summary}>
        <g class="axis">
          {[...new Set([low, Math.round((low + high) / 2), high])].map((total) => (
            <g key={total}>
              <path d={`M${left} ${y(total)}H${width}`} />
              <text x={left - 5} y={y(total) + 4} text-anchor="end">{figure(total)}</text>
            </g>
          ))}
          <text x={left} y={bottom + 18}>{from}</text>
          <text x={width} y={bottom + 18} text-anchor="end">{to}</text>
        </g>
        {lines.map(({ row, dash, first, steps }) => (
          <path key={row.id} class={`trace ${row.colour}`} stroke-dasharray={dash} d={`M${left} ${y(first)}${steps.map(({ at, total }) => `H${x(at)}V${y(total)}`).join("")}H${width}`} />
        ))}
      </svg>
      <ol class="legend">
        {lines.map(({ row, dash, last }) => (
          <li key={row.id}>
            <svg viewBox="0 0 26 6" aria-hidden="true">
              <path class={`trace ${row.colour}`} stroke-dasharray={dash} d="M0 3H26" />
            </svg>
            <span>{row.name}</span>
            <b>{figure(last)}</b>
          </li>
        ))}
      </ol>
    </section>
  );
}
