import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { colourPatrols, colours } from "../../common/colours.ts";
import { editSettings } from "../data/actions.ts";
import { Failure } from "../data/api.ts";
import { randomId } from "../data/store/pack.ts";
import type { Row } from "../data/rows.ts";
import { state } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Colour } from "../data/types.ts";
import { StartSheet } from "../games/start.tsx";
import { addTeam, deleteTeam, editTeam, resetTeams } from "../games/teams-api.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { NameField, Problem, Sheet } from "../ui/parts.tsx";

const coloursOf = (rows: Row[]): Record<string, Colour> => Object.fromEntries(rows.map(({ id, colour }) => [id, colour]));

/** The colour in a new team's name, as in "Blue Team", or else one that no other team has. */
function colourFor(name: string, others: Row[]): Colour {
  const [team] = colourPatrols([{ id: "", name }, ...others], coloursOf(others));
  return team?.colour ?? "red";
}

/** Edits a patrol's colour, or all of a game team. With no row it makes a team. */
function PatrolSheet({ row, rows, game, onClose }: { row?: Row; rows: Row[]; game: boolean; onClose: () => void }): VNode {
  const action = useAction({ fields: ["name"] });
  const [{ key, others }] = useState(() => ({ key: randomId(), others: rows }));
  // Only what was edited is sent, so that a change made meanwhile on another phone stands.
  const [edits, setEdits] = useState<{ name?: string; color?: Colour }>({});
  const name = edits.name ?? row?.name ?? "";
  const color = edits.color ?? row?.colour ?? colourFor(name, others);
  const send = (work: () => Promise<unknown>, done: string): void => action.run(() => work().then(() => reader.run().then(onClose)), done);

  async function save(): Promise<unknown> {
    if (name.trim() === "") throw new Failure("invalid_request", "Give the team a name.", 400, 0, "name");
    if (!row) return addTeam(key, name, color);
    if (game) return editTeam(row.id, edits);
    // Patrols with no colour of their own are given the one they show, or this choice could move their defaults.
    return edits.color && editSettings(`settings/colors/${row.id}`, { color, others: coloursOf(rows) });
  }

  return (
    <Sheet title={row?.name ?? "New team"} onClose={onClose} onSubmit={() => send(save, "Saved.")}>
      {game && <NameField value={name} problem={action.problemWith("name")} onChange={(name) => setEdits({ ...edits, name })} />}
      <div class="chips" role="radiogroup" aria-label="Colour">
        {colours.map((colour) => (
          <label key={colour} class={`chip colour ${colour}`}>
            <input type="radio" name="colour" checked={colour === color} onChange={() => setEdits({ ...edits, color: colour })} />
            {colour}
          </label>
        ))}
      </div>
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Save
      </Button>
      {game && row && <Confirm action={action} text="Delete" question="The team and its points will be gone." onConfirm={() => send(() => deleteTeam(row.id), `${row.name} is deleted.`)} />}
    </Sheet>
  );
}

export function Teams({ rows, game }: { rows: Row[]; game: boolean }): VNode {
  const reset = useAction();
  const [editing, setEditing] = useState<{ row?: Row }>();
  const [starting, setStarting] = useState(false);
  const [resetKey, setResetKey] = useState(randomId);

  async function resetScores(): Promise<void> {
    await resetTeams(resetKey);
    setResetKey(randomId());
    await reader.run();
  }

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
      {game && Boolean(state.account?.sections?.length) && <button onClick={() => setStarting(true)}>Start a game between patrols…</button>}
      {game && rows.length > 0 && (
        <Confirm
          action={reset}
          text="Reset scores"
          question="Every team goes back to 0."
          onConfirm={() => reset.run(resetScores, "Every team is back at 0.")}
        />
      )}
      <Problem text={reset.error} />
      {starting && <StartSheet s={state} teams={rows} onClose={() => setStarting(false)} />}
      {editing && <PatrolSheet row={editing.row} rows={rows} game={game} onClose={() => setEditing(undefined)} />}
    </section>
  );
}
