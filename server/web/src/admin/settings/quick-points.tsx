import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { editSettings } from "../data/actions.ts";
import { quickPointsOf, readAmount, typed } from "../points/amount.ts";
import { Failure } from "../data/api.ts";
import type { State } from "../data/state.ts";
import { signed } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { AmountBox } from "../points/amount-box.tsx";
import { Problem, Sheet } from "../ui/parts.tsx";

const places = ["Left", "Middle", "Big button"];

async function save(quickPoints: number[]): Promise<void> {
  if (new Set(quickPoints).size < places.length || quickPoints.includes(0)) throw new Failure("invalid_request", "Choose three different amounts, and not 0.");
  await editSettings("settings", { quickPoints });
}

function QuickPointsSheet({ now, onClose }: { now: number[]; onClose: () => void }): VNode {
  const action = useAction();
  const [amounts, setAmounts] = useState(now.map(typed));
  const read = amounts.map(readAmount);
  return (
    <Sheet title="Quick buttons" onClose={onClose} onSubmit={() => action.run(() => save(read.map(({ points }) => points)).then(onClose), "Saved.")}>
      <div class="stack">
        {amounts.map((amount, i) => (
          <AmountBox key={i} name={places[i] ?? ""} amount={amount} onChange={(edited) => setAmounts(amounts.map((other, j) => (i === j ? edited : other)))} />
        ))}
      </div>
      <Problem text={action.error} />
      <Button action={action} class="primary" disabled={read.some(({ problem }) => problem)}>
        Save
      </Button>
    </Sheet>
  );
}

export function QuickPoints({ s }: { s: State }): VNode {
  const [editing, setEditing] = useState(false);
  const now = quickPointsOf(s);
  return (
    <section class="card">
      <div class="line">
        <div>
          <h2>Quick buttons</h2>
          <small>{now.map(signed).join(", ")} for everyone who awards here.</small>
        </div>
        <button aria-label="Change the quick buttons" onClick={() => setEditing(true)}>
          Change
        </button>
      </div>
      {editing && <QuickPointsSheet now={now} onClose={() => setEditing(false)} />}
    </section>
  );
}
