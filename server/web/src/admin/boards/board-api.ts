// The Boards screen's requests.
import { command } from "../data/actions.ts";
import { Failure, request, type Call } from "../data/api.ts";
import type { components } from "../data/openapi.d.ts";
import { rereadBoards } from "../data/state.ts";
import type { Scoreboard, ScoreboardChange, ScoreboardList } from "../data/types.ts";

export type Shown = components["schemas"]["Shown"];
export type Night = components["schemas"]["Night"];

export const boardsPath = "/api/admin/scoreboards";

/** A refusal often means that the list on screen is out of date, and a change whose reply was lost may have been made. */
export const send = <T>(path: string, call: Call<T>): Promise<T> => command(boardsPath + path, call).finally(rereadBoards);

export const change = ({ id }: Scoreboard, body: ScoreboardChange): Promise<Scoreboard> => send(`/${id}`, { method: "PATCH", body, expect: "id" });

/** Returns a board as it is now. */
export async function reread(board: Scoreboard): Promise<Scoreboard> {
  const { scoreboards } = await request<ScoreboardList>(boardsPath, { expect: "scoreboards" });
  return scoreboards.find(({ id }) => id === board.id) ?? board;
}

/** The boards that the leader has given up on this phone, whose going is no news to them. */
export const givenUp = new Set<string>();

/** Unpairs a board, or leaves it. One that is already gone, or no longer the leader's, counts as done. */
export async function remove({ id }: Scoreboard): Promise<void> {
  givenUp.add(id);
  await send(`/${id}`, { method: "DELETE" }).catch((error: unknown) => {
    if (!(error instanceof Failure && ["not_found", "forbidden"].includes(error.code))) throw error;
  });
}
