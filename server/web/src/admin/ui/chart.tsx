import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Row } from "../rows.ts";
import type { Award } from "../types.ts";
import { figure, moment } from "../words.ts";

const [width, left, right, top, labelHeight] = [340, 34, 232, 10, 15];
const eveningMs = 12 * 3600_000;

interface Step {
  patrolId: string;
  at: number;
  before: number;
  after: number;
}

function stepsOf(newestFirst: Award[]): Step[] {
  return newestFirst
    .flatMap(({ patrolId, appliedAt, before, after }) => (appliedAt && before !== null && after !== null ? [{ patrolId, at: Date.parse(appliedAt), before, after }] : []))
    .reverse()
    .sort((a, b) => a.at - b.at);
}

/** The patrols' totals over the awards that are loaded. Each line ends at its name. */
export function Chart({ awards, rows }: { awards: Award[]; rows: Row[] }): VNode | null {
  const [whole, setWhole] = useState(false);
  const all = stepsOf(awards);
  const end = all.at(-1)?.at;
  if (end === undefined || rows.length === 0) return null;
  const evening = all.filter((step) => end - step.at < eveningMs);
  const steps = whole ? all : evening;
  const start = steps[0]?.at ?? end;

  const lines = rows.map((row) => ({ row, own: steps.filter((step) => step.patrolId === row.id) })).sort((a, b) => b.row.score - a.row.score);
  const totals = lines.flatMap(({ row, own }) => [row.score, ...own.flatMap((step) => [step.before, step.after])]);
  const low = Math.min(...totals);
  const high = Math.max(...totals, low + 1);
  const bottom = top + Math.max(130, rows.length * labelHeight);
  const x = (at: number): number => left + 8 + (end > start ? (at - start) / (end - start) : 0.5) * (right - left - 16);
  const y = (total: number): number => bottom - ((total - low) / (high - low)) * (bottom - top);
  // Each name is as near its line as leaves room for the others.
  const labels: number[] = [];
  lines.forEach(({ row }, i) => labels.push(Math.min(Math.max(y(row.score), (labels[i - 1] ?? -Infinity) + labelHeight), bottom - (lines.length - 1 - i) * labelHeight)));
  const summary = `Totals since ${moment(start)}, ending at ${lines.map(({ row }) => `${row.name} ${row.score}`).join(", ")}`;

  return (
    <section class="card">
      <div class="line">
        <h2>Totals over time</h2>
        {evening.length < all.length && <button onClick={() => setWhole(!whole)}>{whole ? "Last evening" : "Longer"}</button>}
      </div>
      <svg class="chart" viewBox={`0 0 ${width} ${bottom + 22}`} role="img" aria-label={summary}>
        {[...new Set([low, Math.round((low + high) / 2), high])].map((total) => (
          <g key={total} class="axis">
            <path d={`M${left} ${y(total)}H${right}`} />
            <text x={left - 5} y={y(total) + 4} text-anchor="end">{figure(total)}</text>
          </g>
        ))}
        <g class="axis">
          <text x={left} y={bottom + 18}>{moment(start)}</text>
          <text x={right} y={bottom + 18} text-anchor="end">{moment(end)}</text>
        </g>
        {lines.map(({ row, own }, i) => (
          <g key={row.id} class={row.colour}>
            <path d={`M${left} ${y(own[0]?.before ?? row.score)}${own.map((step) => `H${x(step.at)}V${y(step.after)}`).join("")}H${right}V${y(row.score)}L${right + 12} ${labels[i] ?? 0}`} />
            <text x={right + 16} y={(labels[i] ?? 0) + 4}>
              {figure(row.score)} {row.name.length > 11 ? `${row.name.slice(0, 10)}…` : row.name}
            </text>
          </g>
        ))}
      </svg>
    </section>
  );
}
