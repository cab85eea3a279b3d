import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { awardLimit, isNegative, readAmount, turnSign, typed } from "./amount.ts";
import type { Row } from "../data/rows.ts";
import { count, signed } from "../data/words.ts";
import { Kept, useForm } from "./draft.tsx";
import { InspectionSheet, type Inspection } from "./inspection.tsx";
import { Problem, Sheet } from "../ui/parts.tsx";
import { ReasonField } from "./reason.tsx";

interface Props {
  sectionId: number;
  rows: Row[];
  /** The patrol whose name was tapped. */
  first?: string;
  onClose: () => void;
}

export function AwardSheet({ sectionId, rows, first, onClose }: Props): VNode {
  const blank = { ids: first ? [first] : [], amount: typed(Math.min(10, awardLimit())), note: "" };
  const form = useForm(sectionId, "award", blank, (kept) => (first && !kept.ids.includes(first) ? { ...kept, ids: [first] } : kept));
  const inspection = useForm<Inspection>(sectionId, "inspection", { amounts: {}, note: "Inspection" });
  const { ids, amount, note } = form.fields;
  const [inspecting, setInspecting] = useState(false);
  const { points, problem } = readAmount(amount);
  const chosen = rows.filter((row) => ids.includes(row.id));
  const all = chosen.length === rows.length;
  const ready = chosen.length > 0 && points !== 0;
  const to = chosen.length === 1 ? chosen[0]?.name : count(chosen.length, "patrol");

  function submit(): void {
    if (!ready) return;
    form.award(chosen.map(({ id, name }) => ({ patrolId: id, patrolName: name, points, note })));
    onClose();
  }

  function inspect(): void {
    if (note.trim()) inspection.edit({ note });
    form.clear();
    setInspecting(true);
  }

  if (inspecting) return <InspectionSheet rows={rows} form={inspection} onClose={onClose} />;
  return (
    <Sheet title="Award points" onClose={onClose} onSubmit={submit}>
      <Kept form={form} />
      {rows.length > 1 && (
        <button type="button" onClick={inspect}>
          Inspection: points for each patrol…
        </button>
      )}
      <div class="chips" role="group" aria-label="Patrols">
        {rows.map(({ id, name, colour }) => (
          <label key={id} class={`chip ${colour}`}>
            <input type="checkbox" checked={ids.includes(id)} onChange={() => form.edit({ ids: ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id] })} />
            {name}
          </label>
        ))}
        <button type="button" onClick={() => form.edit({ ids: all ? [] : rows.map((row) => row.id) })}>
          {all ? "Choose none" : "Choose all"}
        </button>
      </div>
      <div class="fields">
        <label>
          Points
          <input
            inputMode="numeric"
            autocomplete="off"
            value={amount.text}
            aria-invalid={Boolean(problem)}
            aria-describedby={problem && "amount-problem"}
            onFocus={(event) => event.currentTarget.select()}
            onInput={(event) => form.edit({ amount: { ...amount, text: event.currentTarget.value } })}
          />
        </label>
        <button type="button" aria-pressed={isNegative(amount)} onClick={() => form.edit({ amount: turnSign(amount) })}>
          Take away
        </button>
      </div>
      <Problem id="amount-problem" text={problem} />
      <ReasonField value={note} onChange={(note) => form.edit({ note })} />
      <button class="primary" disabled={!ready}>
        {ready ? `Award ${signed(points)} to ${to ?? ""}` : chosen.length > 0 ? "Enter the points" : "Choose a patrol"}
      </button>
    </Sheet>
  );
}
