import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { whenMade } from "../data/awards.ts";
import { rowsOf, type Row } from "../data/rows.ts";
import type { ScreenProps } from "../data/state.ts";
import type { AwardPage, Series, SeriesList } from "../data/types.ts";
import { clock, date, day, figure, moment } from "../data/words.ts";
import { useRemote } from "../ui/hooks.ts";
import { explain, Problem } from "../ui/parts.tsx";
import { seriesPath, type Period } from "./history-api.ts";

const [width, top, bottom, digitWidth] = [300, 8, 128, 6.5];
/** Lines are kept this far apart, unless so many are level that they would spread wider than the band. */
const [lineGap, band] = [2.75, 14];
const eveningHours = 12;
/** These tell apart patrols of one colour. */
const dashes = ["none", "7 4", "2 3", "9 3 2 3"];

const lastOf = ({ opening, steps }: Series): number => steps[steps.length - 1]?.total ?? opening;

/** Moves heights that would hide each other apart, evenly about their mean. */
function spread(heights: number[]): number[] {
  const gap = Math.min(lineGap, band / (heights.length - 1));
  const bunches: { top: number; lines: number[] }[] = [];
  for (const [line, height] of [...heights.entries()].sort(([, a], [, b]) => a - b)) {
    let bunch = { top: height, lines: [line] };
    for (let above = bunches[bunches.length - 1]; above && above.top + above.lines.length * gap > bunch.top; above = bunches[bunches.length - 1]) {
      const lines = [...above.lines, ...bunch.lines];
      bunch = { top: (above.top * above.lines.length + (bunch.top - above.lines.length * gap) * bunch.lines.length) / lines.length, lines };
      bunches.pop();
    }
    bunches.push(bunch);
  }
  const moved = [...heights];
  for (const bunch of bunches) for (const [i, line] of bunch.lines.entries()) moved[line] = Math.round((bunch.top + i * gap) * 10) / 10;
  return moved;
}

/** Returns an SVG path for each series. */
function traces(all: Series[], left: number, x: (at: number) => number, y: (total: number) => number): string[] {
  const heights = all.map(({ opening }) => y(opening));
  let drawn = spread(heights);
  const paths = drawn.map((height) => `M${left} ${height}`);
  const steps = all.flatMap((series, line) => series.steps.map(({ at, total }) => ({ line, total, at: Date.parse(at) }))).sort((a, b) => a.at - b.at);
  for (const { line, total, at } of steps) {
    heights[line] = y(total);
    const next = spread(heights);
    for (const [i, height] of next.entries()) if (height !== drawn[i]) paths[i] = `${paths[i] ?? ""}H${x(at).toFixed(1)}V${height}`;
    drawn = next;
  }
  return paths.map((path) => `${path}H${width}`);
}

/** The patrols' totals over a period, as the server has them. `page` is the list of awards below it. */
export function Chart({ s, sectionId, period, page }: ScreenProps & { period: Period; page: AwardPage }): VNode {
  const [whole, setWhole] = useState(Boolean(period.query));
  const { data, failure } = useRemote<SeriesList>(seriesPath(sectionId, period, whole ? undefined : eveningHours), "patrols", s.scoresTick, !period.query);
  const made = page.awards.map(whenMade);
  const longer = Boolean(page.next) || Math.max(...made) - Math.min(...made) > eveningHours * 3600_000;
  if (!data?.patrols.some(({ steps }) => steps.length > 0)) return <Problem text={failure && !failure.unreachable && made.length > 0 ? `There is no chart. ${explain(failure)}` : undefined} />;
  return (
    <section class="card">
      <div class="line">
        <h2>Totals over time</h2>
        {longer && <button onClick={() => setWhole(!whole)}>{whole ? "Last evening" : "Longer"}</button>}
      </div>
      <Drawing patrols={data.patrols} rows={rowsOf(s) ?? []} />
      {failure && <small>This chart could not be read again just now.</small>}
    </section>
  );
}

function Drawing({ patrols, rows }: { patrols: Series[]; rows: Row[] }): VNode {
  const colourOf = ({ id }: Series): string => rows.find((row) => row.id === id)?.colour ?? "white";
  const lines = patrols
    .map((series, i) => {
      const dash = dashes[patrols.slice(0, i).filter((other) => colourOf(other) === colourOf(series)).length % dashes.length];
      return { ...series, name: series.name || `Patrol ${series.id}`, look: { class: `trace ${colourOf(series)}`, "stroke-dasharray": dash } };
    })
    .sort((a, b) => lastOf(b) - lastOf(a) || a.name.localeCompare(b.name));
  const times = lines.flatMap(({ steps }) => steps.map(({ at }) => Date.parse(at)));
  const totals = lines.flatMap(({ opening, steps }) => [opening, ...steps.map(({ total }) => total)]);
  const [start, end, low] = [Math.min(...times), Math.max(...times), Math.min(...totals)];
  const high = Math.max(...totals, low + 1);
  const left = 6 + digitWidth * Math.max(figure(low).length, figure(high).length);
  const x = (at: number): number => left + 8 + (end > start ? (at - start) / (end - start) : 0.5) * (width - left - 16);
  const y = (total: number): number => bottom - ((total - low) / (high - low)) * (bottom - top);
  const paths = traces(lines, left, x, y);
  const [from, to] = day(start) === day(end) ? [moment(start), clock(end)] : [date(start), date(end)];
  const summary = `Totals since ${moment(start)}, ending at ${lines.map((line) => `${line.name} ${lastOf(line)}`).join(", ")}`;

  return (
    <>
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
        {lines.map(({ id, look }, i) => (
          <path key={id} {...look} d={paths[i]} />
        ))}
      </svg>
      <ol class="legend">
        {lines.map((line) => (
          <li key={line.id}>
            <svg viewBox="0 0 26 6" aria-hidden="true">
              <path {...line.look} d="M0 3H26" />
            </svg>
            <span>{line.name}</span>
            <b>{figure(lastOf(line))}</b>
          </li>
        ))}
      </ol>
    </>
  );
}
