// A section's saved standings, and the end of its term.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { command, report } from "../data/actions.ts";
import { Failure, sectionPath } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import type { Ending } from "../data/store/db.ts";
import { endTerm, keepEnding } from "./end-of-term.ts";
import { rowsOf } from "../data/rows.ts";
import { sectionName, type ScreenProps } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Standings } from "../data/types.ts";
import { date, figure, moment } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { useRemote } from "../ui/hooks.ts";
import { Empty, explain, Missing, NameField, Problem, Sheet } from "../ui/parts.tsx";
import { useTerms } from "./period.tsx";

const unanswered = ({ s, sectionId }: ScreenProps): Ending | undefined => s.account?.endings?.[sectionId];

function EndTermSheet({ s, sectionId, termName, onClose }: ScreenProps & { termName?: string; onClose: () => void }): VNode {
  const action = useAction({ fields: ["name"] });
  // After a try with no answer, the form can only send the same again.
  const fixed = unanswered({ s, sectionId });
  const [edits, setEdits] = useState<Partial<Ending>>(fixed ?? {});
  const { name = termName ?? "", reset = false } = fixed ?? edits;
  const inDoubt = fixed && !action.busy;

  async function end(): Promise<string> {
    if (name.trim() === "") throw new Failure("invalid_request", "Give the standings a name.", 400, 0, "name");
    return endTerm(sectionId, { name, reset }).then((done) => (onClose(), done));
  }

  const totals = (rowsOf(s) ?? []).sort((a, b) => b.total - a.total).map((row) => `${row.name}\u00a0${figure(row.total)}`);
  return (
    <Sheet title={`End the term: ${sectionName(s, sectionId)}`} onClose={onClose} onSubmit={() => reset || action.run(end)}>
      <p>
        {totals.join(", ")}
        <small>Awards that are still on another phone will not be in these standings.</small>
      </p>
      <fieldset class="stack" disabled={Boolean(fixed) || action.busy}>
        <NameField value={name} problem={action.problemWith("name")} onChange={(name) => setEdits({ ...edits, name })} />
        <label class="check">
          <input type="checkbox" checked={reset} onChange={() => setEdits({ ...edits, reset: !reset })} />
          Take every total to 0
        </label>
      </fieldset>
      <Problem text={action.error && (inDoubt ? `${action.error} It may have worked. Try again: it cannot happen twice.` : `Nothing was saved${reset ? " or reset" : ""}. ${action.error}`)} />
      {reset ? (
        <Confirm action={action} text="Save and reset" question="Every patrol goes to 0, in OSM too. Neither this nor any earlier award can then be undone." onConfirm={() => action.run(end)} />
      ) : (
        <Button action={action} class="primary">
          Save the standings
        </Button>
      )}
    </Sheet>
  );
}

async function deleteStandings(sectionId: number, id: string): Promise<void> {
  await command(sectionPath(sectionId, `standings/${encodeURIComponent(id)}`), { method: "DELETE" }).catch((error: unknown) => {
    // Another leader has deleted them, or an earlier try whose reply was lost.
    if (!(error instanceof Failure) || error.code !== "not_found") throw error;
  });
  await reader.run();
}

function Saved({ sectionId, standings: { id, name, savedAt, savedBy, automatic, reset, patrols } }: { sectionId: number; standings: Standings }): VNode {
  const action = useAction();
  return (
    <section class="card" aria-label={name}>
      <div>
        <h2>{name}</h2>
        <small>
          {date(savedAt)}. {automatic ? "Nobody ended this term, so these are its last totals seen." : `Saved${reset ? " and reset" : ""}${savedBy ? ` by ${savedBy}` : ""}.`}
        </small>
      </div>
      <ol class="places">
        {patrols.map(({ id, name, score, place }) => (
          <li key={id} class="line">
            <span>
              {place}. {name || `Patrol ${id}`}
            </span>
            <b>{figure(score)}</b>
          </li>
        ))}
      </ol>
      <Confirm
        action={action}
        text="Delete"
        question={`${name} will be gone for every leader, and cannot be brought back. No total changes.`}
        onConfirm={() => action.run(() => deleteStandings(sectionId, id), `${name} is deleted.`)}
      />
      <Problem text={action.error} />
    </section>
  );
}

function SectionStandings({ s, sectionId }: ScreenProps): VNode {
  const { data, failure } = useRemote<{ standings: Standings[] }>(sectionPath(sectionId, "standings"), "standings", s.scoresTick);
  const terms = useTerms(sectionId);
  const [open, setOpen] = useState(false);
  const ending = open ? undefined : unanswered({ s, sectionId });
  return (
    <>
      <section class={ending ? "card warn" : "card"}>
        <div>
          <h2>{ending ? `${ending.name} may not be saved` : "The end of term"}</h2>
          <small>
            {ending
              ? `The try at ${moment(ending.firstTry.at)} had no answer. If it is listed below, it worked. Trying again cannot make it happen twice.`
              : "Save the standings, and take every total to 0 if you wish."}
          </small>
        </div>
        <div class="buttons">
          <button class="primary" onClick={() => setOpen(true)}>
            {ending ? "Try again…" : "End the term…"}
          </button>
          {ending && <button onClick={() => void keepEnding(s.account?.userId ?? 0, sectionId, undefined).catch(report)}>Dismiss</button>}
        </div>
      </section>
      {data ? <Problem text={failure && `${explain(failure)} This list may be out of date.`} /> : <Missing what="the standings" failure={failure} />}
      {data?.standings.map((standings) => <Saved key={standings.id} sectionId={sectionId} standings={standings} />)}
      {data?.standings.length === 0 && <Empty icon="history" title="No standings yet" />}
      {open && <EndTermSheet s={s} sectionId={sectionId} termName={terms.find(({ current }) => current)?.name} onClose={() => setOpen(false)} />}
    </>
  );
}

export const StandingsScreen = (props: ScreenProps): VNode =>
  props.sectionId === gameSection ? (
    <Empty icon="history" title="Game teams have no standings">
      <p>Their scores are reset in Settings.</p>
    </Empty>
  ) : (
    <SectionStandings {...props} />
  );
