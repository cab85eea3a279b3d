// Changes to a leader's game teams. Each can be sent again after a lost reply.
import { command, sendAllFor } from "../data/actions.ts";
import { Failure, type Call } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import { discard } from "../data/store/outbox.ts";
import type { Colour, Team } from "../data/types.ts";

const changeTeams = <T>(path: string, call: Call<T>): Promise<T> => command(`/api/admin/adhoc/patrols${path}`, call);

export const editTeam = (id: string, body: Partial<Team>): Promise<Team> => changeTeams<Team>(`/${id}`, { method: "PATCH", body, expect: "id" });

/** A second try with the same key finds the team that the first made. */
export async function addTeam(key: string, name: string, color: Colour): Promise<Team> {
  const team = await changeTeams<Team>("", { headers: { "X-Idempotency-Key": key }, body: { name, color }, expect: "id" });
  return team.name !== name.trim() || team.color !== color ? editTeam(team.id, { name, color }) : team;
}

export async function deleteTeam(id: string): Promise<void> {
  await changeTeams(`/${id}`, { method: "DELETE" }).catch((error: unknown) => {
    // An earlier try, whose reply was lost, has deleted it.
    if (!(error instanceof Failure) || error.code !== "not_found") throw error;
  });
  await discard(({ sectionId }, patrolIds) => sectionId === gameSection && patrolIds.includes(id));
}

export async function resetTeams(key: string): Promise<void> {
  await sendAllFor(gameSection, "The reset");
  await changeTeams<{ patrols: Team[] }>("/reset", { headers: { "X-Idempotency-Key": key }, expect: "patrols" });
}
