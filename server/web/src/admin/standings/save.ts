// Saving a section's standings, and perhaps resetting its totals. This never waits
// in the outbox, since a reset that arrived days later would wipe the new term's points.
import { command, sendAllFor } from "../data/actions.ts";
import { asFailure, Failure, sectionPath } from "../data/api.ts";
import { ageOf, stamp } from "../data/store/age.ts";
import { writeFor } from "../data/store/copies.ts";
import type { Ending } from "../data/store/db.ts";
import { randomId } from "../data/store/pack.ts";
import { state } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Standings } from "../data/types.ts";

export function needName(name: string): void {
  if (name.trim() === "") throw new Failure("invalid_request", "Give the standings a name.", 400, 0, "name");
}

export async function keepEnding(userId: number, sectionId: number, ending: Ending | undefined): Promise<void> {
  await writeFor(userId, (tx, account) => tx.objectStore("account").put({ ...account, endings: { ...account.endings, [sectionId]: ending } }, "current"));
}

/** Whether a failure proves that no try with this key has been stored. Most of the server's refusals say that only of the try that they answer. */
function provesUnsaved(failure: Failure, firstTry: boolean): boolean {
  if (failure.unreachable || failure.code === "internal_error") return false;
  return firstTry || [400, 409, 422].includes(failure.status);
}

/** Sends the section's unanswered request again if it has one, and otherwise a new one. It returns what to tell the leader. */
export async function endTerm(sectionId: number, wanted: Pick<Ending, "name" | "reset">, ifCertain: boolean): Promise<string> {
  const userId = state.account?.userId;
  await sendAllFor(sectionId, "The standings");
  // This finds out that there is no signal before anything is in doubt.
  await reader.run();
  const { account, linkFailure } = state;
  if (linkFailure) throw linkFailure;
  if (!account || account.userId !== userId) throw new Failure("changed", "Someone else has signed in on this phone, so nothing was changed.");

  const earlier = account.endings?.[sectionId];
  const ending = earlier ?? { ...wanted, key: randomId(), firstTry: stamp(account.contact) };
  const { key, name, reset, firstTry } = ending;
  await keepEnding(userId, sectionId, ending);
  const headers = { "X-Idempotency-Key": key, ...(earlier && { "X-First-Attempt-Age": String(Math.round(ageOf(firstTry) / 1000)) }) };
  try {
    const saved = await command<Standings>(sectionPath(sectionId, "standings"), { headers, body: { name, reset, ifCertain }, expect: "savedAt" });
    await keepEnding(userId, sectionId, undefined);
    return `${saved.name} is saved.${!reset ? "" : "pending" in saved ? " The reset is on its way to OSM." : " The totals are reset."}`;
  } catch (error) {
    if (provesUnsaved(asFailure(error), !earlier)) await keepEnding(userId, sectionId, undefined);
    throw error;
  } finally {
    void reader.run();
  }
}
