import type { VNode } from "preact";
import { readAmount, typed } from "./amount.ts";
import type { Typed } from "../data/store/db.ts";
import type { Row } from "../data/rows.ts";
import { count } from "../data/words.ts";
import { AmountBox } from "./amount-box.tsx";
import { Kept, type Form } from "./draft.tsx";
import { Sheet } from "../ui/parts.tsx";
import { ReasonField } from "./reason.tsx";

export interface Inspection {
  /** By patrol id. */
  amounts: Record<string, Typed>;
  note: string;
}

interface Props {
  title?: string;
  rows: Row[];
  form: Form<Inspection>;
  onClose: () => void;
}

/** Awards each patrol its own amount, as one action. A patrol whose box is empty gets nothing. */
export function InspectionSheet({ title = "Points for each patrol", rows, form, onClose }: Props): VNode {
  const { amounts, note } = form.fields;
  const boxes = rows.map((row) => ({ row, amount: amounts[row.id] ?? typed() })).map((box) => ({ ...box, ...readAmount(box.amount) }));
  const filled = boxes.filter(({ points }) => points !== 0);
  const wrong = boxes.find(({ problem }) => problem);
  const ready = filled.length > 0 && !wrong;

  function submit(): void {
    if (!ready) return;
    form.award(filled.map(({ row, points }) => ({ patrolId: row.id, patrolName: row.name, points, note })));
    onClose();
  }

  return (
    <Sheet title={title} onClose={onClose} onSubmit={submit}>
      <Kept form={form} />
      <div class="stack">
        {boxes.map(({ row, amount }, i) => (
          <AmountBox key={row.id} name={row.name} colour={row.colour} amount={amount} autofocus={i === 0} onChange={(amount) => form.edit({ amounts: { ...amounts, [row.id]: amount } })} />
        ))}
      </div>
      <ReasonField value={note} onChange={(note) => form.edit({ note })} />
      <button class="primary" disabled={!ready}>
        {wrong ? `Check the points for ${wrong.row.name}` : ready ? `Award to ${count(filled.length, "patrol")}` : "Enter the points"}
      </button>
    </Sheet>
  );
}
