import type { ComponentChildren, VNode } from "preact";

interface Props {
  label: string;
  choices: { id: string; text: ComponentChildren }[];
  ticked: string[];
  onChange: (ticked: string[]) => void;
}

/** A list of which any may be ticked. */
export const Ticks = ({ label, choices, ticked, onChange }: Props): VNode => (
  <fieldset class="stack" aria-label={label}>
    {choices.map(({ id, text }) => (
      <label key={id} class="check">
        <input type="checkbox" checked={ticked.includes(id)} onChange={() => onChange(ticked.includes(id) ? ticked.filter((other) => other !== id) : [...ticked, id])} />
        <span>{text}</span>
      </label>
    ))}
  </fieldset>
);
