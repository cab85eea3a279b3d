// A board's meeting nights: in words, and as fields.
import type { VNode } from "preact";
import type { Scoreboard, Section, Slot } from "../data/types.ts";
import { clock } from "../data/words.ts";
import type { Night, Shown } from "./board-api.ts";
import { Field, Icon, Problem, SectionOptions } from "../ui/parts.tsx";

export const days = { mon: "Monday", tue: "Tuesday", wed: "Wednesday", thu: "Thursday", fri: "Friday", sat: "Saturday", sun: "Sunday" };
export const week = Object.keys(days) as Slot["day"][];

/** Writes 18:30 as the phone writes times, which is how its time fields show it too. */
const timeOfDay = (time: string): string => clock(`2001-01-01T${time}`).replace(" ", "\u00a0");

export const describeNight = ({ slot, shows }: Night): string => `${days[slot.day]} ${timeOfDay(slot.start)}–${timeOfDay(slot.end)}: ${shows.name}`;

export const nightsInOrder = ({ nights }: Scoreboard): Night[] =>
  [...nights].sort(({ slot: a }, { slot: b }) => week.indexOf(a.day) - week.indexOf(b.day) || a.start.localeCompare(b.start));

export const listNights = (nights: Night[]): string => nights.map(describeNight).join(", ");

/** Says what goes with a board that is unpaired. */
export function losses(board: Scoreboard): string {
  const [guests, nights] = [board.guests.map(({ name }) => name).join(", "), listNights(nightsInOrder(board))];
  return `${guests && `It is shared with ${guests}, who will need a new invitation. `}${nights && `These nights will be lost. ${nights}.`}`;
}

interface PickerProps {
  label: string;
  sections: Section[];
  /** Undefined stands for `other`. */
  value: number | undefined;
  /** What the board shows now, if that is not one of the leader's own. */
  other?: Pick<Shown, "name">;
  problem?: string;
  onChange: (sectionId: number | undefined) => void;
}

export const SectionPicker = ({ label, sections, value, other, problem, onChange }: PickerProps): VNode => (
  <Field label={label} problem={problem}>
    {(marks) => (
      <select {...marks} value={value ?? ""} onChange={({ currentTarget }) => onChange(currentTarget.value === "" ? undefined : Number(currentTarget.value))}>
        {other && <option value="">{other.name}</option>}
        <SectionOptions sections={sections} />
      </select>
    )}
  </Field>
);

const RemoveNight = ({ slot, onClick }: { slot: Slot; onClick: () => void }): VNode => (
  <button type="button" class="plain" aria-label={`Remove ${days[slot.day]}`} onClick={onClick}>
    <Icon name="close" />
  </button>
);

/** Another leader's night, which can at most be removed. */
export const OthersNight = ({ night, onRemove }: { night: Night; onRemove: () => void }): VNode => (
  <div class="night line">
    <p>{describeNight(night)}</p>
    {night.shows.canChange && <RemoveNight slot={night.slot} onClick={onRemove} />}
  </div>
);

interface NightProps {
  slot: Slot;
  sections: Section[];
  problem?: string;
  /** With no slot, the night is removed. */
  onChange: (slot?: Slot) => void;
}

export const NightFields = ({ slot, sections, problem, onChange }: NightProps): VNode => (
  <div class="night stack" role="group" aria-label={days[slot.day]}>
    <div class="fields">
      <label>
        Day
        <select value={slot.day} onChange={(event) => onChange({ ...slot, day: event.currentTarget.value as Slot["day"] })}>
          {week.map((day) => (
            <option key={day} value={day}>
              {days[day]}
            </option>
          ))}
        </select>
      </label>
      <RemoveNight slot={slot} onClick={() => onChange()} />
    </div>
    <div class="times">
      {(["start", "end"] as const).map((edge) => (
        <label key={edge}>
          {edge === "start" ? "From" : "To"}
          <input type="time" required aria-invalid={Boolean(problem)} value={slot[edge].replace("24:", "00:")} onInput={(event) => onChange({ ...slot, [edge]: event.currentTarget.value })} />
        </label>
      ))}
    </div>
    <Problem text={problem} />
    <SectionPicker label="Section" sections={sections} value={slot.sectionId} onChange={(sectionId = slot.sectionId) => onChange({ ...slot, sectionId })} />
  </div>
);
