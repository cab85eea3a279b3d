// The Boards screen's requests.
import { command } from "../actions.ts";
import { Failure, type Call } from "../api.ts";
import type { components } from "../openapi.d.ts";
import { state, update } from "../state.ts";
import type { Scoreboard, ScoreboardChange, Section } from "../types.ts";

export type Shown = components["schemas"]["Shown"];
export type Night = components["schemas"]["Night"];

export const boardsPath = "/api/admin/scoreboards";

export const rereadBoards = (): void => update({ boardsTick: state.boardsTick + 1 });

export async function send<T>(path: string, call: Call<T>): Promise<T> {
  try {
    return await command(boardsPath + path, call);
  } catch (error) {
    // During an upgrade the request may reach a replica of the first release, which refuses fields that it does not know.
    if (error instanceof Failure && error.message.includes("unexpected property")) throw new Failure(error.code, "The server is being updated. Try again in a minute.");
    throw error;
  } finally {
    // A refusal often means that the list on screen is out of date, and a change whose reply was lost may have been made.
    rereadBoards();
  }
}

export const change = ({ id }: Scoreboard, body: ScoreboardChange): Promise<Scoreboard> => send(`/${id}`, { method: "PATCH", body, expect: "id" });

/** Unpairs a board, or leaves it. One that is already gone, or no longer the leader's, counts as done. */
export async function remove({ id }: Scoreboard): Promise<void> {
  await send(`/${id}`, { method: "DELETE" }).catch((error: unknown) => {
    if (!(error instanceof Failure && ["not_found", "forbidden"].includes(error.code))) throw error;
  });
}

/** Fills in what the first release's server does not say. Its reply may also be the copy that the phone has kept. */
export function complete(board: Scoreboard, sections: Section[], nowMs: number): Scoreboard {
  if ((board as Partial<Scoreboard>).revision !== undefined) return board;
  const shown = (sectionId: number): Shown => {
    const own = sections.find(({ id }) => id === sectionId);
    return { sectionId, name: own?.name ?? "another section", yours: Boolean(own), canChange: true };
  };
  const { sectionId, currentSectionId, schedule, timer } = board;
  const ms = timer.remaining * 1000;
  return {
    ...board,
    ...{ manages: true, overridden: false, waiting: false, adapter: false, guests: [], notices: [], pairedBy: "", revision: "" },
    usual: sectionId === null ? undefined : shown(sectionId),
    current: currentSectionId === null ? undefined : shown(currentSectionId),
    nights: schedule.map((slot) => ({ slot, shows: shown(slot.sectionId) })),
    timer: { ...timer, endsAtMs: timer.state === "running" ? nowMs + ms : undefined, remainingMs: timer.state === "paused" ? ms : undefined },
  };
}
