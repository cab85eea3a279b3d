import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../data/actions.ts";
import { readAmount, typed } from "./amount.ts";
import { asFailure } from "../data/api.ts";
import { updateAccount } from "../data/store/copies.ts";
import type { Draft } from "../data/store/db.ts";
import type { Row } from "../data/rows.ts";
import { state } from "../data/state.ts";
import { count, moment } from "../data/words.ts";
import { AmountBox } from "./amount-box.tsx";
import { Sheet } from "../ui/parts.tsx";
import { ReasonField } from "./reason.tsx";

/** An inspection is typed in on a walk round the hall, and the form may be closed on the way. Last week's is of no use. */
const draftLastsMs = 4 * 3600_000;

function keptDraft(): Draft | undefined {
  const draft = state.account?.draft;
  return draft && draft.sectionId === state.sectionId && Math.abs(Date.now() - draft.at) < draftLastsMs ? draft : undefined;
}

function keepDraft(amounts: Draft["amounts"]): void {
  const { account, sectionId } = state;
  if (!account || sectionId === undefined) return;
  const draft = Object.values(amounts).some(({ text }) => text !== "") ? { sectionId, at: Date.now(), amounts } : undefined;
  updateAccount(account.userId, { draft }).catch(asFailure);
}

/** Awards each patrol its own amount, as one action. A patrol whose box is empty gets nothing. */
export function InspectionSheet({ rows, reason, onClose }: { rows: Row[]; reason: string; onClose: () => void }): VNode {
  const [kept] = useState(keptDraft);
  const [amounts, setAmounts] = useState(kept?.amounts ?? {});
  const [note, setNote] = useState(reason.trim() || "Inspection");
  const boxes = rows.map((row) => ({ row, amount: amounts[row.id] ?? typed() })).map((box) => ({ ...box, ...readAmount(box.amount) }));
  const filled = boxes.filter(({ points }) => points !== 0);
  const wrong = boxes.find(({ problem }) => problem);
  const ready = filled.length > 0 && !wrong;

  function fill(next: Draft["amounts"]): void {
    setAmounts(next);
    keepDraft(next);
  }

  function submit(): void {
    if (!ready) return;
    award(filled.map(({ row, points }) => ({ patrolId: row.id, patrolName: row.name, points, note })));
    keepDraft({});
    onClose();
  }

  return (
    <Sheet title="Points for each patrol" onClose={onClose} onSubmit={submit}>
      {kept && (
        <div class="line">
          <small>Typed at {moment(kept.at)}, and not awarded.</small>
          <button type="button" onClick={() => fill({})}>
            Empty the boxes
          </button>
        </div>
      )}
      <div class="stack">
        {boxes.map(({ row, amount }, i) => (
          <AmountBox key={row.id} name={row.name} colour={row.colour} amount={amount} autofocus={i === 0} onChange={(amount) => fill({ ...amounts, [row.id]: amount })} />
        ))}
      </div>
      <ReasonField value={note} onChange={setNote} />
      <button class="primary" disabled={!ready}>
        {wrong ? `Check the points for ${wrong.row.name}` : ready ? `Award to ${count(filled.length, "patrol")}` : "Enter the points"}
      </button>
    </Sheet>
  );
}
