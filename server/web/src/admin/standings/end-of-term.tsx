import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { report } from "../data/actions.ts";
import { Failure } from "../data/api.ts";
import { heldForOthers } from "../data/doubts.ts";
import { rowsOf } from "../data/rows.ts";
import { sectionName, type ScreenProps } from "../data/state.ts";
import type { Ending } from "../data/store/db.ts";
import { figure, moment } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { NameField, Problem, Sheet } from "../ui/parts.tsx";
import { endTerm, keepEnding, needName } from "./save.ts";

type Props = ScreenProps & { termName?: string };

const unanswered = ({ s, sectionId }: ScreenProps): Ending | undefined => s.account?.endings?.[sectionId];

function EndTermSheet({ s, sectionId, termName, onClose }: Props & { onClose: () => void }): VNode {
  const action = useAction({ fields: ["name"] });
  // After a try with no answer, the form can only send the same again.
  const fixed = unanswered({ s, sectionId });
  const [edits, setEdits] = useState<Partial<Ending>>(fixed ?? {});
  const { name = termName ?? "", reset = false } = fixed ?? edits;
  const inDoubt = fixed && !action.busy;
  const [doubts, setDoubts] = useState<string>();

  async function end(ifCertain: boolean): Promise<string | undefined> {
    needName(name);
    try {
      return await endTerm(sectionId, { name, reset }, ifCertain).then((done) => (onClose(), done));
    } catch (error) {
      const uncertain = error instanceof Failure && error.code === "uncertain";
      setDoubts(uncertain ? error.message : undefined);
      if (!uncertain) throw error;
    }
  }

  function edit(change: Partial<Ending>): void {
    setEdits({ ...edits, ...change });
    setDoubts(undefined);
  }

  const save = (): void => action.run(() => end(true));
  const totals = (rowsOf(s) ?? []).sort((a, b) => b.total - a.total).map((row) => `${row.name}\u00a0${figure(row.total)}`);
  return (
    <Sheet title={`End the term: ${sectionName(s, sectionId)}`} onClose={onClose} onSubmit={() => reset || save()}>
      <p>
        {totals.join(", ")}
        <small>Awards that are still on another phone will not be in these standings.</small>
      </p>
      <Problem text={heldForOthers(s, sectionId)} />
      <fieldset class="stack" disabled={Boolean(fixed) || action.busy}>
        <NameField value={name} problem={action.problemWith("name")} onChange={(name) => edit({ name })} />
        <label class="check">
          <input type="checkbox" checked={reset} onChange={() => edit({ reset: !reset })} />
          Take every total to 0
        </label>
      </fieldset>
      <Problem text={action.error && (inDoubt ? `${action.error} It may have worked. Try again: it cannot happen twice.` : `Nothing was saved${reset ? " or reset" : ""}. ${action.error}`)} />
      {doubts ? (
        <div key="doubts" class="stack">
          <Problem text={`Nothing is saved yet, since the winner may be wrong. ${doubts}`} />
          <div class="buttons">
            <button type="button" class="primary" onClick={onClose}>
              Not now
            </button>
            <Button action={action} class="danger" onClick={() => action.run(() => end(false))}>
              {reset ? "Save and reset anyway" : "Save anyway"}
            </Button>
          </div>
        </div>
      ) : reset ? (
        <Confirm action={action} text="Save and reset" question="Every patrol goes to 0, in OSM too. The reset cannot be undone, and nor can any award from before it." onConfirm={save} />
      ) : (
        <Button action={action} class="primary">
          Save the standings
        </Button>
      )}
    </Sheet>
  );
}

export function EndOfTerm({ s, sectionId, termName }: Props): VNode {
  const [open, setOpen] = useState(false);
  const ending = open ? undefined : unanswered({ s, sectionId });
  return (
    <>
      <section class={ending ? "card warn" : "card"}>
        <div>
          <h2>{ending ? `${ending.name} may not be saved` : "The end of term"}</h2>
          <small>
            {ending
              ? `The server did not answer when you tried at ${moment(ending.firstTry.at)}. If it is listed below, it worked. Trying again cannot make it happen twice.`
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
      {open && <EndTermSheet s={s} sectionId={sectionId} termName={termName} onClose={() => setOpen(false)} />}
    </>
  );
}
