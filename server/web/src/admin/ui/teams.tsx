import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { colours } from "../../common/colours.ts";
import { command, editSettings } from "../actions.ts";
import type { Call } from "../api.ts";
import type { Row } from "../rows.ts";
import { reader } from "../sync.ts";
import type { Colour } from "../types.ts";
import { Confirm, useAction } from "./action.tsx";
import { NameField, Problem, Sheet } from "./parts.tsx";

async function changeTeams(path: string, call: Call<{ id: string; patrols: unknown }>): Promise<void> {
  await command(`/api/admin/adhoc/patrols${path}`, call);
  await reader.run();
}

/** Edits a patrol's colour, or all of a game team. With no row it makes a team. */
function PatrolSheet({ row, rows, game, onClose }: { row?: Row; rows: Row[]; game: boolean; onClose: () => void }): VNode {
  const action = useAction();
  const [name, setName] = useState(row?.name ?? "");
  const [color, setColor] = useState<Colour>(row?.colour ?? colours.find((colour) => !rows.some((other) => other.colour === colour)) ?? "red");

  function save(): Promise<void> {
    if (!row) return changeTeams("", { body: { name, color }, expect: "id" });
    if (game) return changeTeams(`/${row.id}`, { method: "PATCH", body: { name, color }, expect: "id" });
    // The others' colours are saved too, or this choice could move their defaults.
    const shown = Object.fromEntries(rows.map(({ id, colour }) => [id, colour]));
    return editSettings(({ patrolColors }) => ({ patrolColors: { ...shown, ...patrolColors, [row.id]: color } }));
  }

  return (
    <Sheet title={row?.name ?? "New team"} onClose={onClose} onSubmit={() => action.run(() => save().then(onClose))}>
      {game && <NameField value={name} onChange={setName} />}
      <div class="chips" role="radiogroup" aria-label="Colour">
        {colours.map((colour) => (
          <label key={colour} class={`chip colour ${colour}`}>
            <input type="radio" name="colour" checked={colour === color} onChange={() => setColor(colour)} />
            {colour}
          </label>
        ))}
      </div>
      <Problem text={action.error} />
      <button class="primary" aria-disabled={action.busy}>
        Save
      </button>
      {game && row && (
        <Confirm action={action} text="Delete" question="The team and its points will be gone." onConfirm={() => action.run(() => changeTeams(`/${row.id}`, { method: "DELETE" }).then(onClose))} />
      )}
    </Sheet>
  );
}

export function Teams({ rows, game }: { rows: Row[]; game: boolean }): VNode {
  const reset = useAction();
  const [editing, setEditing] = useState<{ row?: Row }>();
  const waiting = rows.some((row) => row.onPhone !== undefined);
  return (
    <section class="card">
      <div>
        <h2>{game ? "Game teams" : "Patrol colours"}</h2>
        <small>{game ? "Private to you, and never sent to OSM." : "Shared with this section's leaders and boards."}</small>
      </div>
      {rows.length > 0 && (
        <ul class="chips">
          {rows.map((row) => (
            <li key={row.id}>
              <button class={`chip ${row.colour}`} onClick={() => setEditing({ row })}>
                <span>
                  {row.name} <small class="colour">{row.colour}</small>
                </span>
              </button>
            </li>
          ))}
        </ul>
      )}
      {game && (
        <button class="primary" onClick={() => setEditing({})}>
          Add a team
        </button>
      )}
      {game && rows.length > 0 && (
        <Confirm
          action={reset}
          text="Reset scores"
          question={`Every team goes back to 0.${waiting ? " Points still on this phone will be added afterwards." : ""}`}
          onConfirm={() => reset.run(() => changeTeams("/reset", { expect: "patrols" }))}
        />
      )}
      <Problem text={reset.error} />
      {editing && <PatrolSheet row={editing.row} rows={rows} game={game} onClose={() => setEditing(undefined)} />}
    </section>
  );
}
