import type { VNode } from "preact";
import { useId } from "preact/hooks";
import { isNegative, readAmount, turnSign } from "./amount.ts";
import type { Typed } from "../data/store/db.ts";
import { Problem } from "../ui/parts.tsx";

interface Props {
  name: string;
  colour?: string;
  amount: Typed;
  autofocus?: boolean;
  onChange: (amount: Typed) => void;
}

/** Enter would otherwise submit the form with only its first box filled in. */
function moveOnAtEnter(event: KeyboardEvent & { currentTarget: HTMLInputElement }): void {
  const boxes = Array.from(event.currentTarget.form?.querySelectorAll("input") ?? []);
  const next = boxes[boxes.indexOf(event.currentTarget) + 1];
  if (event.key !== "Enter" || !next) return;
  event.preventDefault();
  next.focus();
}

/** One of a form's several amounts, with a button for its sign. */
export function AmountBox({ name, colour = "white", amount, autofocus, onChange }: Props): VNode {
  const id = useId();
  const { problem } = readAmount(amount);
  function pressSign(): void {
    onChange(turnSign(amount));
    // The digits come next, and the press has closed a phone's keypad.
    if (amount.text === "") document.getElementById(id)?.focus();
  }
  return (
    <div>
      <div class={`chip box ${colour}`}>
        <label for={id}>{name}</label>
        {/* Tab goes from box to box, since a keyboard can type the minus. */}
        <button type="button" tabIndex={-1} aria-label={`Minus for ${name}`} aria-pressed={isNegative(amount)} onClick={pressSign}>
          {isNegative(amount) ? "−" : "+"}
        </button>
        <input
          id={id}
          inputMode="numeric"
          enterkeyhint="next"
          autocomplete="off"
          autofocus={autofocus}
          value={amount.text}
          aria-invalid={Boolean(problem)}
          aria-describedby={problem && `${id}-problem`}
          onFocus={(event) => event.currentTarget.select()}
          onKeyDown={moveOnAtEnter}
          onInput={(event) => onChange({ ...amount, text: event.currentTarget.value })}
        />
      </div>
      <Problem id={`${id}-problem`} text={problem} />
    </div>
  );
}
