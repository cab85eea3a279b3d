import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { editSettings } from "../data/actions.ts";
import type { Row } from "../data/rows.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Field, Problem, Sheet } from "../ui/parts.tsx";
import "./emblems.css";

/** Common names of patrols, for a laptop with no emoji on its keyboard. */
const suggestions = ["🦅", "🦊", "🦉", "🐺", "🦦", "🦡", "🦌", "🐻", "🦁", "🐯", "🐍", "🦇", "🐬", "🐧", "🐉", "🔥", "⚡", "⭐"];

function EmblemSheet({ row, now, onClose }: { row: Row; now: string; onClose: () => void }): VNode {
  const action = useAction({ fields: ["emblem"] });
  const [emblem, setEmblem] = useState(now);
  return (
    <Sheet title={`Emblem for ${row.name}`} onClose={onClose} onSubmit={() => action.run(() => editSettings(`settings/emblems/${row.id}`, { emblem }).then(onClose), "Saved.")}>
      <div class="emblems">
        {suggestions.map((suggestion) => (
          <button key={suggestion} type="button" aria-pressed={suggestion === emblem} onClick={() => setEmblem(suggestion)}>
            {suggestion}
          </button>
        ))}
      </div>
      <Field label="Any one emoji, or blank for none" problem={action.problemWith("emblem")}>
        {(marks) => <input {...marks} class="emoji" autocomplete="off" value={emblem} onFocus={(event) => event.currentTarget.select()} onInput={(event) => setEmblem(event.currentTarget.value)} />}
      </Field>
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Save
      </Button>
    </Sheet>
  );
}

export function Emblems({ rows, emblems = {} }: { rows: Row[]; emblems?: Record<string, string> }): VNode {
  const [editing, setEditing] = useState<Row>();
  return (
    <section class="card">
      <div>
        <h2>Emblems</h2>
        <small>An emoji beside each name, on boards and parents' links.</small>
      </div>
      <ul class="chips">
        {rows.map((row) => (
          <li key={row.id}>
            <button class={`chip ${row.colour}`} aria-label={`Emblem for ${row.name}: ${emblems[row.id] ?? "none"}`} onClick={() => setEditing(row)}>
              <span>
                <span class="emoji">{emblems[row.id]}</span> {row.name}
              </span>
            </button>
          </li>
        ))}
      </ul>
      {editing && <EmblemSheet row={editing} now={emblems[editing.id] ?? ""} onClose={() => setEditing(undefined)} />}
    </section>
  );
}
