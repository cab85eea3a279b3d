import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../data/actions.ts";
import { awardLimit, isNegative, readAmount, turnSign, typed } from "./amount.ts";
import type { Row } from "../data/rows.ts";
import { count, signed } from "../data/words.ts";
import { InspectionSheet } from "./inspection.tsx";
import { Problem, Sheet } from "../ui/parts.tsx";
import { ReasonField } from "./reason.tsx";

export function AwardSheet({ rows, first, onClose }: { rows: Row[]; first?: string; onClose: () => void }): VNode {
  const [ids, setIds] = useState(first ? [first] : []);
  const [amount, setAmount] = useState(typed(Math.min(10, awardLimit())));
  const [note, setNote] = useState("");
  const [inspecting, setInspecting] = useState(false);
  const { points, problem } = readAmount(amount);
  const chosen = rows.filter((row) => ids.includes(row.id));
  const all = chosen.length === rows.length;
  const ready = chosen.length > 0 && points !== 0;
  const to = chosen.length === 1 ? chosen[0]?.name : count(chosen.length, "patrol");

  function submit(): void {
    if (!ready) return;
    award(chosen.map(({ id, name }) => ({ patrolId: id, patrolName: name, points, note })));
    onClose();
  }

  if (inspecting) return <InspectionSheet rows={rows} reason={note} onClose={onClose} />;
  return (
    <Sheet title="Award points" onClose={onClose} onSubmit={submit}>
      {rows.length > 1 && (
        <button type="button" onClick={() => setInspecting(true)}>
          Inspection: a box for each…
        </button>
      )}
      <div class="chips" role="group" aria-label="Patrols">
        {rows.map(({ id, name, colour }) => (
          <label key={id} class={`chip ${colour}`}>
            <input type="checkbox" checked={ids.includes(id)} onChange={() => setIds(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id])} />
            {name}
          </label>
        ))}
        <button type="button" onClick={() => setIds(all ? [] : rows.map((row) => row.id))}>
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
            onInput={(event) => setAmount({ ...amount, text: event.currentTarget.value })}
          />
        </label>
        <button type="button" aria-pressed={isNegative(amount)} onClick={() => setAmount(turnSign(amount))}>
          Take away
        </button>
      </div>
      <Problem id="amount-problem" text={problem} />
      <ReasonField value={note} onChange={setNote} />
      <button class="primary" disabled={!ready}>
        {ready ? `Award ${signed(points)} to ${to ?? ""}` : chosen.length > 0 ? "Enter the points" : "Choose a patrol"}
      </button>
    </Sheet>
  );
}
