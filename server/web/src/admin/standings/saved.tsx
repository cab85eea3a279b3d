// One set of saved standings, and what a leader can do with it.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { command } from "../data/actions.ts";
import { sectionPath } from "../data/api.ts";
import { rereadBoards, type ScreenProps } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Standings } from "../data/types.ts";
import { date, figure } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { NameField, Problem, Sheet } from "../ui/parts.tsx";
import { CertificateSheet } from "./certificate.tsx";
import { PictureSheet } from "./picture.tsx";
import { needName } from "./save.ts";
import { nameOf, sumOf, type Standing } from "./words.ts";

type Props = ScreenProps & { standings: Standings };

export type SheetProps = Props & { onClose: () => void };

async function change({ sectionId, standings }: Props, method: "PATCH" | "DELETE", body?: object): Promise<void> {
  await command(sectionPath(sectionId, `standings/${encodeURIComponent(standings.id)}`), { method, body });
  await reader.run();
}

function RenameSheet(props: SheetProps): VNode {
  const action = useAction({ fields: ["name"] });
  const [name, setName] = useState(props.standings.name);
  async function rename(): Promise<void> {
    needName(name);
    await change(props, "PATCH", { name });
    props.onClose();
  }
  return (
    <Sheet title="Rename the standings" onClose={props.onClose} onSubmit={() => action.run(rename, "The standings are renamed.")}>
      <NameField value={name} problem={action.problemWith("name")} onChange={setName} />
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Rename
      </Button>
    </Sheet>
  );
}

function RevealSheet({ sectionId, standings, onClose }: SheetProps): VNode {
  const action = useAction();
  async function begin(): Promise<void> {
    await command<{ revealed: number }>(sectionPath(sectionId, "display"), { method: "PATCH", body: { standingsId: standings.id }, expect: "revealed" });
    rereadBoards();
    location.hash = "/boards";
  }
  return (
    <Sheet title={`Reveal ${standings.name}`} onClose={onClose} onSubmit={() => action.run(begin)}>
      <p>The section’s boards and parents’ links hide their scores. You then reveal these standings from Boards, one place at a time.</p>
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Get the boards ready
      </Button>
    </Sheet>
  );
}

const sheets = { Picture: PictureSheet, Certificate: CertificateSheet, Reveal: RevealSheet, Rename: RenameSheet };

/** Says where a score came from, if not from one term alone. */
function partsOf({ sum }: Standings, { id, score, carried }: Standing): string | undefined {
  if (carried) return `${figure(score - carried)} this term, ${figure(carried)} carried over`;
  return sum?.terms.flatMap(({ name, scores }) => (scores[id] === undefined ? [] : `${name}:\u00a0${figure(scores[id])}`)).join(", ");
}

export function Saved(props: Props): VNode {
  const { standings } = props;
  const { name, savedAt, savedBy, automatic, reset, patrols } = standings;
  const action = useAction();
  const [open, setOpen] = useState<keyof typeof sheets>();
  const OpenSheet = open && sheets[open];
  return (
    <>
      <section class="card" aria-label={name}>
        <div>
          <h2>{name}</h2>
          <small>
            {date(savedAt)}. {automatic ? "Nobody ended this term, so these are the last totals that the server saw." : `Saved${reset ? " and reset" : ""}${savedBy ? ` by ${savedBy}` : ""}.`} {sumOf(standings)}
          </small>
        </div>
        <ol class="places">
          {patrols.map((patrol) => (
            <li key={patrol.id} class="line">
              <span>
                {patrol.place}. {nameOf(patrol)}
              </span>
              <b>{figure(patrol.score)}</b>
              <small>{partsOf(standings, patrol)}</small>
            </li>
          ))}
        </ol>
        <div class="buttons">
          {(Object.keys(sheets) as (keyof typeof sheets)[]).map((title) => (
            <button key={title} onClick={() => setOpen(title)}>
              {title}…
            </button>
          ))}
        </div>
        <Confirm
          action={action}
          text="Delete"
          question={`${name} will be gone for every leader, and cannot be brought back. No total changes.`}
          onConfirm={() => action.run(() => change(props, "DELETE"), `${name} is deleted.`)}
        />
        <Problem text={action.error} />
      </section>
      {OpenSheet && <OpenSheet {...props} onClose={() => setOpen(undefined)} />}
    </>
  );
}
