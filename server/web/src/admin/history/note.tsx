import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { Button, useAction } from "../ui/action.tsx";
import { Problem, Sheet } from "../ui/parts.tsx";

interface Props {
  note: string;
  blank: () => Promise<void>;
}

function BlankSheet({ note, blank, onClose }: Props & { onClose: () => void }): VNode {
  const action = useAction();
  return (
    <Sheet title="Remove this reason?" onClose={onClose} onSubmit={() => action.run(blank, "The reason is removed.")}>
      <p class="night">{note}</p>
      <small>It is removed from this award and any given at the same time, for every leader, and cannot be brought back. The points stay.</small>
      <Problem text={action.error} />
      <Button action={action} class="danger">
        Remove the reason
      </Button>
    </Sheet>
  );
}

/** An award's note, which a leader taps to take it out of the history. */
export function Note(props: Props): VNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button class="plain blankable" aria-haspopup="dialog" onClick={() => setOpen(true)}>
        {props.note}
      </button>
      {open && <BlankSheet {...props} onClose={() => setOpen(false)} />}
    </>
  );
}
