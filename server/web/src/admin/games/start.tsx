import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { randomId } from "../data/store/pack.ts";
import type { Row } from "../data/rows.ts";
import type { State } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import { count } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Problem, Sheet } from "../ui/parts.tsx";
import { namesake, patrolOf } from "./result.ts";
import { keepGame, likelySection, patrolsIn, SectionField } from "./section.tsx";
import { addTeam, deleteTeam, editTeam, resetTeams } from "./teams-api.ts";

/** The server's limit on a team's name. */
const maxNameLength = 60;

const names = (rows: Row[]): string => rows.map(({ name }) => name).join(", ");

/** Starts a game at 0, with a team for each of a section's patrols. A team that a patrol has already is used again. */
export function StartSheet({ s, teams, onClose }: { s: State; teams: Row[]; onClose: () => void }): VNode {
  const action = useAction();
  // Each try of this form has the same keys, so one after a lost reply makes no second team.
  const [key] = useState(randomId);
  const [sectionId, setSectionId] = useState(() => likelySection(s, teams));
  const [deleting, setDeleting] = useState(false);
  const patrols = patrolsIn(s, sectionId);
  const sides = patrols.map((patrol) => {
    const own = teams.filter((team) => patrolOf(team, patrols, s.account?.game?.playsFor) === patrol);
    return { patrol, team: namesake(own, patrol.name) ?? own[0] };
  });
  const others = teams.filter((team) => !sides.some((side) => side.team === team));

  async function start(): Promise<void> {
    if (deleting) for (const { id } of others) await deleteTeam(id);
    const playsFor: Record<string, string> = {};
    for (const { patrol, team } of sides) {
      const [name, color] = [Array.from(patrol.name).slice(0, maxNameLength).join(""), patrol.colour];
      if (team && (team.name !== name || team.colour !== color)) await editTeam(team.id, { name, color });
      playsFor[(team ?? (await addTeam(`${key} ${patrol.id}`, name, color))).id] = patrol.id;
    }
    await resetTeams(key);
    await keepGame(s, { sectionId, playsFor, given: undefined });
    await reader.run();
    onClose();
    location.hash = "/points";
  }

  return (
    <Sheet title="A game between patrols" onClose={onClose} onSubmit={() => action.run(start, "The game has started.")}>
      <SectionField s={s} value={sectionId} onChange={setSectionId} />
      {patrols.length > 0 && <p>{names(patrols)}</p>}
      {others.length > 0 && (
        <label class="check">
          <input type="checkbox" checked={deleting} onChange={() => setDeleting(!deleting)} />
          <span>
            Delete the other teams <small>{names(others)}</small>
          </span>
        </label>
      )}
      {teams.some(({ total }) => total !== 0) && <p class="card warn">Every team goes back to 0, so the last game&apos;s scores will be lost.</p>}
      <Problem text={action.error && `The game may not be ready. ${action.error}`} />
      <Button action={action} class="primary" disabled={patrols.length === 0}>
        Start with {count(patrols.length, "team")}
      </Button>
    </Sheet>
  );
}
