import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../actions.ts";
import { readAmount, typed, type Typed } from "../amount.ts";
import type { Row } from "../rows.ts";
import { count } from "../words.ts";
import { AmountBox } from "./amount-box.tsx";
import { Sheet } from "./parts.tsx";
import { ReasonField } from "./reason.tsx";

/** Awards each patrol its own amount, as one action. A patrol whose box is empty gets nothing. */
export function InspectionSheet({ rows, reason, onClose }: { rows: Row[]; reason: string; onClose: () => void }): VNode {
  const [amounts, setAmounts] = useState<Record<string, Typed>>({});
  const [note, setNote] = useState(reason.trim() || "Inspection");
  const boxes = rows.map((row) => ({ row, amount: amounts[row.id] ?? typed() })).map((box) => ({ ...box, ...readAmount(box.amount) }));
  const filled = boxes.filter(({ points }) => points !== 0);
  const wrong = boxes.find(({ problem }) => problem);
  const ready = filled.length > 0 && !wrong;

  function submit(): void {
    if (!ready) return;
    award(filled.map(({ row, points }) => ({ patrolId: row.id, patrolName: row.name, points, note })));
    onClose();
  }

  return (
    <Sheet title="Points for each patrol" onClose={onClose} onSubmit={submit}>
      <div class="stack">
        {boxes.map(({ row, amount }, i) => (
          <AmountBox key={row.id} name={row.name} colour={row.colour} amount={amount} autofocus={i === 0} onChange={(amount) => setAmounts({ ...amounts, [row.id]: amount })} />
        ))}
      </div>
      <ReasonField value={note} onChange={setNote} />
      <button class="primary" disabled={!ready}>
        {wrong ? `Check the points for ${wrong.row.name}` : ready ? `Award to ${count(filled.length, "patrol")}` : "Enter the points"}
      </button>
    </Sheet>
  );
}
