// The section whose patrols play the leader's game.
import type { VNode } from "preact";
import { writeFor } from "../data/store/copies.ts";
import type { Game } from "../data/store/db.ts";
import { rowsOf, type Row } from "../data/rows.ts";
import { sectionName, type State } from "../data/state.ts";
import { Problem, SectionOptions } from "../ui/parts.tsx";

export const patrolsIn = (s: State, sectionId: number): Row[] => rowsOf({ ...s, sectionId }) ?? [];

/** Returns the section that was last chosen for a game, or else the one with the most patrols named like the teams. */
export function likelySection(s: State, teams: Row[]): number {
  const ids = s.account?.sections?.map(({ id }) => id) ?? [];
  const alike = (id: number): number => patrolsIn(s, id).filter(({ name }) => teams.some((team) => team.name === name)).length;
  return ids.find((id) => id === s.account?.game?.sectionId) ?? ids.sort((a, b) => alike(b) - alike(a))[0] ?? NaN;
}

export async function keepGame({ account }: State, change: Game): Promise<void> {
  await writeFor(account?.userId ?? 0, (tx, stored) => tx.objectStore("account").put({ ...stored, game: { ...stored.game, ...change } }, "current"));
}

export const SectionField = ({ s, value, onChange }: { s: State; value: number; onChange: (sectionId: number) => void }): VNode => (
  <>
    <label>
      Patrols of
      <select value={value} onChange={(event) => onChange(Number(event.currentTarget.value))}>
        <SectionOptions sections={s.account?.sections ?? []} />
      </select>
    </label>
    {patrolsIn(s, value).length === 0 && <Problem text={`This phone knows no patrols in ${sectionName(s, value)}. Open that section once while you have signal.`} />}
  </>
);
