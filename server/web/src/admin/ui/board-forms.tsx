import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { command } from "../actions.ts";
import type { Call } from "../api.ts";
import { state, update } from "../state.ts";
import type { Scoreboard, ScoreboardChange, Section, Slot } from "../types.ts";
import { Confirm, useAction } from "./action.tsx";
import { Icon, NameField, Problem, SectionOptions, Sheet } from "./parts.tsx";

export const boardsPath = "/api/admin/scoreboards";
export const days = { mon: "Monday", tue: "Tuesday", wed: "Wednesday", thu: "Thursday", fri: "Friday", sat: "Saturday", sun: "Sunday" };

export async function changeBoard<T>(path: string, call: Call<T>): Promise<void> {
  await command(boardsPath + path, call);
  update({ boardsTick: state.boardsTick + 1 });
}

interface PickerProps {
  label: string;
  sections: Section[];
  value: number | null;
  onChange: (sectionId: number) => void;
}

const SectionPicker = ({ label, sections, value, onChange }: PickerProps): VNode => (
  <label>
    {label}
    <select value={value ?? ""} onChange={(event) => onChange(Number(event.currentTarget.value))}>
      {!sections.some(({ id }) => id === value) && (
        <option value={value ?? ""} disabled>
          {value === null ? "Nothing" : "Another leader's section"}
        </option>
      )}
      <SectionOptions sections={sections} />
    </select>
  </label>
);

export function PairSheet({ sections, sectionId: first, onClose }: { sections: Section[]; sectionId: number; onClose: () => void }): VNode {
  const action = useAction();
  const [userCode, setUserCode] = useState("");
  const [name, setName] = useState("Scoreboard");
  const [sectionId, setSectionId] = useState(first);
  const pair = (): Promise<void> => changeBoard<Scoreboard>("", { body: { userCode, name, sectionId }, expect: "id" }).then(onClose);
  return (
    <Sheet title="Pair a board" onClose={onClose} onSubmit={() => action.run(pair)}>
      <label>
        Code on the board
        <input class="code" required placeholder="XXXX-XXXX" autocomplete="off" spellcheck={false} value={userCode} onInput={(event) => setUserCode(event.currentTarget.value)} />
      </label>
      <NameField value={name} onChange={setName} />
      <SectionPicker label="Shows" sections={sections} value={sectionId} onChange={setSectionId} />
      <Problem text={action.error} />
      <button class="primary" aria-disabled={action.busy}>
        Pair
      </button>
    </Sheet>
  );
}

function SlotFields({ slot, sections, onChange }: { slot: Slot; sections: Section[]; onChange: (slot?: Slot) => void }): VNode {
  return (
    <div class="slot" role="group" aria-label={days[slot.day]}>
      <label>
        Day
        <select value={slot.day} onChange={(event) => onChange({ ...slot, day: event.currentTarget.value as Slot["day"] })}>
          {Object.entries(days).map(([day, name]) => (
            <option key={day} value={day}>
              {name}
            </option>
          ))}
        </select>
      </label>
      <SectionPicker label="Section" sections={sections} value={slot.sectionId} onChange={(sectionId) => onChange({ ...slot, sectionId })} />
      <button type="button" class="plain" aria-label={`Remove ${days[slot.day]}`} onClick={() => onChange()}>
        <Icon name="close" />
      </button>
      {(["start", "end"] as const).map((edge) => (
        <label key={edge}>
          {edge === "start" ? "From" : "To"}
          <input type="time" required value={slot[edge].replace("24:", "00:")} onInput={(event) => onChange({ ...slot, [edge]: event.currentTarget.value })} />
        </label>
      ))}
    </div>
  );
}

export function BoardSheet({ board, sections, onClose }: { board: Scoreboard; sections: Section[]; onClose: () => void }): VNode {
  const action = useAction();
  // Only what was edited is sent, so that another leader's changes stand.
  const [edits, setEdits] = useState<ScoreboardChange>({});
  const { name, sectionId, schedule } = { ...board, ...edits };
  const send = (call: Call<Scoreboard>): void => action.run(() => changeBoard(`/${board.id}`, call).then(onClose));
  const setSlot = (i: number, slot?: Slot): void => setEdits({ ...edits, schedule: [...schedule.slice(0, i), ...(slot ? [slot] : []), ...schedule.slice(i + 1)] });
  return (
    <Sheet title="Edit board" onClose={onClose} onSubmit={() => send({ method: "PATCH", body: edits, expect: "id" })}>
      <NameField value={name} onChange={(name) => setEdits({ ...edits, name })} />
      <SectionPicker label={schedule.length > 0 ? "At other times it shows" : "Shows"} sections={sections} value={sectionId} onChange={(sectionId) => setEdits({ ...edits, sectionId })} />
      {schedule.map((slot, i) => (
        <SlotFields key={i} slot={slot} sections={sections} onChange={(changed) => setSlot(i, changed)} />
      ))}
      <button type="button" onClick={() => setSlot(schedule.length, { day: "mon", start: "18:30", end: "20:00", sectionId: sections[0]?.id ?? 0 })}>
        Add a meeting night
      </button>
      <Problem text={action.error} />
      <button class="primary" aria-disabled={action.busy}>
        Save
      </button>
      <Confirm action={action} text="Unpair" question="The board will show a new code, and need pairing again." onConfirm={() => send({ method: "DELETE" })} />
    </Sheet>
  );
}
