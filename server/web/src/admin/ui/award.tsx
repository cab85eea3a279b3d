import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../actions.ts";
import { maxNoteLength, maxPoints } from "../data/pack.ts";
import type { Row } from "../rows.ts";
import { state } from "../state.ts";
import { count, signed } from "../words.ts";
import { Problem, Sheet } from "./parts.tsx";

const sign = /^\s*[-−–+]/;

/** Reads the size of an amount as it is typed. That is 0 until it can be awarded. */
function readAmount(text: string): { size: number; problem?: string } {
  const digits = text.replace(sign, "").replace(/\s|,(?=\d{3}\b)/g, "");
  if (!/^\d*$/.test(digits)) return { size: 0, problem: "Points must be a whole number." };
  const limit = state.account?.pass?.limit ?? maxPoints;
  if (Number(digits) > limit) return { size: 0, problem: `One award can be at most ${limit.toLocaleString("en")} points.` };
  return { size: Number(digits) };
}

export function AwardSheet({ rows, first, onClose }: { rows: Row[]; first?: string; onClose: () => void }): VNode {
  const [ids, setIds] = useState(first ? [first] : []);
  const [amount, setAmount] = useState(String(Math.min(10, state.account?.pass?.limit ?? maxPoints)));
  const [note, setNote] = useState("");
  // This is kept apart from the text, which is replaced when the leader types over it.
  const [takeAway, setTakeAway] = useState(false);
  const negative = sign.test(amount) ? !amount.includes("+") : takeAway;
  const { size, problem } = readAmount(amount);
  const points = negative ? -size : size;
  const chosen = rows.filter((row) => ids.includes(row.id));
  const all = chosen.length === rows.length;
  const ready = chosen.length > 0 && points !== 0;
  const to = chosen.length === 1 ? chosen[0]?.name : count(chosen.length, "patrol");

  function submit(): void {
    if (!ready) return;
    award(chosen.map(({ id, name }) => ({ patrolId: id, patrolName: name, points, note })));
    onClose();
  }

  function turnSign(): void {
    setTakeAway(!negative);
    setAmount(amount.replace(sign, ""));
  }

  return (
    <Sheet title="Award points" onClose={onClose} onSubmit={submit}>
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
            value={amount}
            aria-invalid={Boolean(problem)}
            aria-describedby={problem && "amount-problem"}
            onFocus={(event) => event.currentTarget.select()}
            onInput={(event) => setAmount(event.currentTarget.value)}
          />
        </label>
        {/* A phone's number pad has no minus. */}
        <button type="button" aria-pressed={negative} onClick={turnSign}>
          Take away
        </button>
      </div>
      <Problem id="amount-problem" text={problem} />
      <label>
        Reason (optional)
        <input maxLength={maxNoteLength} value={note} onInput={(event) => setNote(event.currentTarget.value)} />
      </label>
      <button class="primary" disabled={!ready}>
        {ready ? `Award ${signed(points)} to ${to ?? ""}` : chosen.length > 0 ? "Enter the points" : "Choose a patrol"}
      </button>
    </Sheet>
  );
}
