// With a keyboard, the dock's Undo is many presses of Tab from the patrols, and is offered for a few seconds only.
import type { VNode } from "preact";
import { undoLastAction } from "../data/actions.ts";
import { lastAction } from "../data/burst.ts";
import type { State } from "../data/state.ts";
import { listChanges } from "../data/words.ts";

/** A second Undo, to put straight after the button that a key has pressed. It shows only while it has the focus, and hands that back. */
export function UndoHere({ s }: { s: State }): VNode | null {
  const changes = lastAction(s).flatMap((entry) => entry.changes);
  if (changes.length === 0) return null;
  return (
    <button
      class="primary undo-here"
      onClick={({ currentTarget }) => {
        (currentTarget.previousElementSibling as HTMLElement).focus();
        undoLastAction();
      }}
    >
      Undo {listChanges(changes)}
    </button>
  );
}
