// Adding up the terms that a leader picks.
import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { command } from "../data/actions.ts";
import { Failure, sectionPath } from "../data/api.ts";
import { randomId } from "../data/store/pack.ts";
import { reader } from "../data/sync.ts";
import type { Standings } from "../data/types.ts";
import { date } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { NameField, Problem, Sheet } from "../ui/parts.tsx";
import { needName } from "./save.ts";
import { Ticks } from "./ticks.tsx";
import { listNames } from "./words.ts";

interface Props {
  sectionId: number;
  /** Newest first. */
  list: Standings[];
}

const methods = [
  ["points", "By points", "Each point that a patrol won counts once, whether or not the totals were reset."],
  ["places", "By places", "Every term counts the same. With six patrols, a term's winner scores 6, the runner-up 5, and so on."],
] as const;

/** Under a year, since a term seldom ends on the same date as it did the year before. */
const yearMs = 330 * 86_400_000;

/** Returns the terms since the last sum, within one year. */
function likelyTerms(list: Standings[]): Standings[] {
  const lastSum = list.findIndex(({ sum }) => sum);
  const newest = Date.parse(list[0]?.savedAt ?? "");
  return list.filter(({ savedAt }, i) => (lastSum < 0 || i < lastSum) && newest - Date.parse(savedAt) < yearMs);
}

function nameFor(terms: Standings[]): string {
  const [first, last] = [terms[terms.length - 1], terms[0]].map((term) => new Date(term?.savedAt ?? Date.now()).getFullYear());
  return `The year ${String(first)}${first === last ? "" : `–${String(last).slice(2)}`}`;
}

function YearSheet({ sectionId, list, onClose }: Props & { onClose: () => void }): VNode {
  const action = useAction({ fields: ["name"] });
  const [ticked, setTicked] = useState(() => likelyTerms(list).map(({ id }) => id));
  const [by, setBy] = useState<string>("points");
  const [typed, setTyped] = useState<string>();
  const terms = list.filter(({ sum }) => !sum);
  const picked = terms.filter(({ id }) => ticked.includes(id));
  const body = { name: typed ?? nameFor(picked), by, terms: picked.map(({ id }) => id) };
  // The same form has the same key, so that trying again after a lost reply saves it once.
  const key = useMemo(randomId, [JSON.stringify(body)]);

  async function save(): Promise<string> {
    if (picked.length < 2) throw new Failure("invalid_request", "Pick at least two terms.");
    needName(body.name);
    const { name, winners } = await command<Standings>(sectionPath(sectionId, "standings/sums"), { headers: { "X-Idempotency-Key": key }, body, expect: "savedAt" });
    await reader.run();
    onClose();
    return winners.length > 0 ? `${listNames(winners)} won ${name}.` : `${name} is saved.`;
  }

  return (
    <Sheet title="Add up the year" onClose={onClose} onSubmit={() => action.run(save)}>
      <Ticks label="Terms" choices={terms.map(({ id, name, savedAt }) => ({ id, text: [name, " ", <small key="date">{date(savedAt)}</small>] }))} ticked={ticked} onChange={setTicked} />
      <fieldset class="stack methods" aria-label="How to add them up">
        {methods.map(([method, title, rule]) => (
          <label key={method} class="check">
            <input type="radio" name="by" checked={by === method} onChange={() => setBy(method)} />
            <span>
              {title} <small>{rule}</small>
            </span>
          </label>
        ))}
      </fieldset>
      <NameField value={body.name} problem={action.problemWith("name")} onChange={setTyped} />
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Add up and save
      </Button>
    </Sheet>
  );
}

export function Year({ sectionId, list }: Props): VNode {
  const [open, setOpen] = useState(false);
  const enough = list.filter(({ sum }) => !sum).length > 1;
  return (
    <>
      <section class="card">
        <div>
          <h2>The champions</h2>
          <small>{enough ? "Add up the terms that you pick. End this term first if it is to count." : "Once two terms are saved, you can add them up into a year."}</small>
        </div>
        {enough && <button onClick={() => setOpen(true)}>Add up the year…</button>}
      </section>
      {open && <YearSheet sectionId={sectionId} list={list} onClose={() => setOpen(false)} />}
    </>
  );
}
