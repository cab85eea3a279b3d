import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { sectionPath } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import type { Period } from "./history-api.ts";
import type { State } from "../data/state.ts";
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
  /** What those ask for or, while the dates are backwards, what they last did. */
  period: Period;
}

/** Each leader's choice in each section. It outlasts a visit to another screen, until the app is closed. */
const choices = new Map<string, Choice>();

export function useChoice({ account }: State, sectionId: number): [Choice, (choice: Choice) => void] {
  const key = `${account?.userId ?? ""} ${sectionId}`;
  const [choice, setChoice] = useState(choices.get(key) ?? { kind: "", from: "", to: "", period: {} });
  return [
    choice,
    (next) => {
      choices.set(key, next);
      setChoice(next);
    },
  ];
}

const backwards = ({ kind, from, to }: Choice): boolean => kind === "dates" && to !== "" && from > to;

function periodOf({ kind, from, to }: Choice, terms: Term[]): Period {
  if (kind === "dates") return { query: [from && `from=${from}`, to && `to=${to}`].filter(Boolean).join("&"), lastDay: to || undefined };
  return kind ? { query: `term=${kind}`, lastDay: terms.find(({ id }) => String(id) === kind)?.end } : {};
}

export function PeriodPicker({ sectionId, choice, onChange }: { sectionId: number; choice: Choice; onChange: (choice: Choice) => void }): VNode {
  const terms = useTerms(sectionId);
  function choose(change: Partial<Choice>): void {
    const next = { ...choice, ...change };
    onChange(backwards(next) ? next : { ...next, period: periodOf(next, terms) });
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
          <a class="button" href="#/standings">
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
