// The sheets that change what a board shows.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Failure } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import type { Scoreboard, ScoreboardChange, Section, Slot } from "../data/types.ts";
import { moment } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { change, remove, reread, type Night } from "./board-api.ts";
import { losses, NightFields, nightsInOrder, OthersNight, SectionPicker, week } from "./board-nights.tsx";
import { NameField, Problem, Sheet } from "../ui/parts.tsx";

export interface BoardSheetProps {
  board: Scoreboard;
  /** The leader's own sections. */
  sections: Section[];
  /** The one that they are awarding in. */
  sectionId: number;
  onClose: () => void;
}

/** Returns the sections that the leader may put on a board, and the likeliest of them. */
function choices({ board, sections, sectionId }: BoardSheetProps): [Section[], number] {
  const allowed = sections.filter(({ id }) => board.manages || id === gameSection || board.guests.some((guest) => guest.sectionId === id));
  return [allowed, (allowed.find(({ id }) => id === sectionId) ?? allowed[0])?.id ?? gameSection];
}

/**
 * Returns a `change` that is refused if another leader has changed the same thing since the sheet opened.
 * `onOvertaken` then gets the board as it is now, and the leader, once told, can overrule them.
 */
function useGuardedChange(board: Scoreboard, onOvertaken?: (latest: Scoreboard) => void): (body: ScoreboardChange) => Promise<Scoreboard> {
  const [seen, setSeen] = useState(board.revision);
  return (body) =>
    change(board, { ...body, revision: seen }).catch(async (error: unknown) => {
      if (error instanceof Failure && error.code === "changed") {
        const latest = await reread(board);
        setSeen(latest.revision);
        onOvertaken?.(latest);
      }
      throw error;
    });
}

/** A night in the form. `saved` is absent from a new one, and `slot` from one that has been removed. */
interface Row {
  saved?: Night;
  slot?: Slot;
}

const isEdited = ({ saved, slot }: Row): boolean => slot !== saved?.slot;

const isSame = (a?: Slot, b?: Slot): boolean => JSON.stringify(a) === JSON.stringify(b);

/** Returns a row for each of the board's nights, and for each new one. An edit of a night that has gone is dropped. */
const rowsFor = (board: Scoreboard, rows: Row[] = []): Row[] => [
  ...nightsInOrder(board).map((saved) => rows.find((row) => isSame(row.saved?.slot, saved.slot)) ?? { saved, slot: saved.slot }),
  ...rows.filter(({ saved }) => !saved),
];

export function BoardSheet(props: BoardSheetProps): VNode {
  const { board, onClose } = props;
  const action = useAction({ fields: ["name", "sectionId", "addNights"] });
  // Only what was edited is sent, so that another leader's changes stand.
  const [edits, setEdits] = useState<ScoreboardChange>({});
  const [rows, setRows] = useState(() => rowsFor(board));
  const save = useGuardedChange(board, (latest) => setRows((old) => rowsFor(latest, old)));
  // The server names a wrong night by its place among those that were sent.
  const [sentRows, setSentRows] = useState<number[]>([]);
  const [sections, likeliest] = choices(props);
  const { usual } = board;

  const setSlot = (i: number, slot?: Slot): void => setRows(rows.map((row, j) => (j === i ? { ...row, slot } : row)));
  const addNight = (): void => {
    const day = week.find((day) => !rows.some(({ slot }) => slot?.day === day)) ?? "mon";
    setRows([...rows, { slot: { day, start: "18:30", end: "20:00", sectionId: likeliest } }]);
  };
  const submit = (): void => {
    const edited = rows.filter(isEdited);
    setSentRows(rows.flatMap((row, i) => (isEdited(row) && row.slot ? i : [])));
    const nights = { removeNights: edited.flatMap(({ saved }) => saved?.slot ?? []), addNights: edited.flatMap(({ slot }) => slot ?? []) };
    action.run(() => save({ ...edits, ...nights }).then(onClose), "Saved.");
  };

  return (
    <Sheet title={board.manages ? "Edit board" : "Your nights"} onClose={onClose} onSubmit={submit}>
      {board.manages && (
        <>
          <NameField value={edits.name ?? board.name} problem={action.problemWith("name")} onChange={(name) => setEdits({ ...edits, name })} />
          <SectionPicker
            label={rows.some(({ slot }) => slot) ? "At other times it shows" : "Shows"}
            sections={sections}
            value={edits.sectionId ?? (usual?.yours ? usual.sectionId : undefined)}
            other={usual?.yours ? undefined : (usual ?? { name: "Nothing" })}
            problem={action.problemWith("sectionId")}
            onChange={(sectionId) => setEdits({ ...edits, sectionId })}
          />
        </>
      )}
      {rows.map(({ saved, slot }, i) => {
        if (!slot) return null;
        if (saved && !saved.shows.yours) return <OthersNight key={i} night={saved} onRemove={() => setSlot(i)} />;
        return <NightFields key={i} slot={slot} sections={sections} problem={action.problemWith(`addNights[${sentRows.indexOf(i)}]`)} onChange={(changed) => setSlot(i, changed)} />;
      })}
      <button type="button" onClick={addNight}>
        Add a meeting night
      </button>
      {board.manages && (
        <label class="check">
          <input type="checkbox" checked={edits.adapter ?? board.adapter} onChange={(event) => setEdits({ ...edits, adapter: event.currentTarget.checked })} />
          <span>
            OSM Device Adapter board <small>Tick this only for a Raspberry Pi with an LED panel that runs OSM Device Adapter’s program.</small>
          </span>
        </label>
      )}
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Save
      </Button>
      {board.manages ? (
        <Confirm action={action} text="Unpair" question={`The board will show a new code, and need pairing again. ${losses(board)}`} onConfirm={() => action.run(() => remove(board).then(onClose), "Unpaired.")} />
      ) : (
        <Confirm
          action={action}
          text="Leave this board"
          question="It will stop showing your scores, and you will need a new invitation."
          onConfirm={() => action.run(() => remove(board).then(onClose), "You have left the board.")}
        />
      )}
    </Sheet>
  );
}

export function ShowNowSheet(props: BoardSheetProps): VNode {
  const { board, onClose } = props;
  const action = useAction({ fields: ["showNow"] });
  const save = useGuardedChange(board);
  const [sections, likeliest] = choices(props);
  const alreadyShown = board.current?.yours && board.current.sectionId === likeliest;
  const [showNow, setShowNow] = useState(alreadyShown ? gameSection : likeliest);
  async function show(): Promise<string> {
    const { current, until } = await save({ showNow });
    onClose();
    return current && until ? `Showing ${current.name} until ${moment(until)}.` : "Saved.";
  }
  return (
    <Sheet title="Show this now" onClose={onClose} onSubmit={() => action.run(show)}>
      <SectionPicker label={`In place of ${board.current?.name ?? "nothing"}, show`} sections={sections} value={showNow} problem={action.problemWith("showNow")} onChange={(id = showNow) => setShowNow(id)} />
      <small>The board goes back by itself when the meeting night ends, or after 3 hours if there is none.</small>
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Show
      </Button>
    </Sheet>
  );
}
