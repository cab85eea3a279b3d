import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { sectionPath } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import type { Period } from "./history-api.ts";
import type { Term } from "../data/types.ts";
import { useRemote } from "../ui/hooks.ts";
import { Problem } from "../ui/parts.tsx";

/** Returns the section's terms that have started, newest first. */
const useTerms = (sectionId: number): Term[] => useRemote<{ terms: Term[] }>(sectionPath(sectionId, "terms"), "terms", 0).data?.terms ?? [];

interface Choice {
  /** A term's id, "dates", or empty for the whole history. */
  kind: string;
  from: string;
  to: string;
}

const backwards = ({ kind, from, to }: Choice): boolean => kind === "dates" && to !== "" && from > to;

function periodOf({ kind, from, to }: Choice, terms: Term[]): Period {
  if (kind === "dates") return { query: [from && `from=${from}`, to && `to=${to}`].filter(Boolean).join("&"), lastDay: to || undefined };
  return kind ? { query: `term=${kind}`, lastDay: terms.find(({ id }) => String(id) === kind)?.end } : {};
}

export function PeriodPicker({ sectionId, onChange }: { sectionId: number; onChange: (period: Period) => void }): VNode {
  const terms = useTerms(sectionId);
  const [choice, setChoice] = useState<Choice>({ kind: "", from: "", to: "" });
  function choose(change: Partial<Choice>): void {
    const next = { ...choice, ...change };
    setChoice(next);
    if (!backwards(next)) onChange(periodOf(next, terms));
  }
  return (
    <div class="stack period">
      <div class="line">
        <select aria-label="Period" value={choice.kind} onChange={(event) => choose({ kind: event.currentTarget.value })}>
          <option value="">All time</option>
          {terms.map(({ id, name }) => (
            <option key={id} value={id}>
              {name}
            </option>
          ))}
          <option value="dates">Dates…</option>
        </select>
        {sectionId !== gameSection && (
          <a class="button" href="#standings">
            Standings
          </a>
        )}
      </div>
      {choice.kind === "dates" && (
        <div class="times">
          <label>
            From
            <input type="date" max="9999-12-31" value={choice.from} onChange={(event) => choose({ from: event.currentTarget.value })} />
          </label>
          <label>
            To
            <input type="date" max="9999-12-31" value={choice.to} aria-invalid={backwards(choice)} onChange={(event) => choose({ to: event.currentTarget.value })} />
          </label>
        </div>
      )}
      <Problem text={backwards(choice) ? "The last day is before the first." : undefined} />
    </div>
  );
}
