// The sheets that give or take a code: pairing a board, and sharing one with another section.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { gameSection } from "../data/game.ts";
import type { Scoreboard, ScoreboardChange } from "../data/types.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { change, send } from "./board-api.ts";
import type { BoardSheetProps } from "./board-forms.tsx";
import { SectionPicker } from "./board-nights.tsx";
import { HandOver } from "../ui/hand-over.tsx";
import { Field, NameField, Problem, Sheet } from "../ui/parts.tsx";

type Props = Omit<BoardSheetProps, "board">;

const CodeField = ({ label, value, problem, onChange }: { label: string; value: string; problem?: string; onChange: (code: string) => void }): VNode => (
  <Field label={label} problem={problem}>
    {(marks) => (
      <input {...marks} class="code" required placeholder="XXXX-XXXX" autocomplete="off" autocapitalize="characters" spellcheck={false} value={value} onInput={(event) => onChange(event.currentTarget.value)} />
    )}
  </Field>
);

export function PairSheet({ sections, sectionId: first, onClose }: Props): VNode {
  const action = useAction({ fields: ["userCode", "name", "sectionId"] });
  const [userCode, setUserCode] = useState("");
  const [name, setName] = useState("Scoreboard");
  const [sectionId, setSectionId] = useState(first);
  const pair = (): Promise<void> => send<Scoreboard>("", { body: { userCode, name, sectionId }, expect: "id" }).then(onClose);
  return (
    <Sheet title="Pair a board" onClose={onClose} onSubmit={() => action.run(pair, "Paired.")}>
      <CodeField label="Code on the board" value={userCode} problem={action.problemWith("userCode")} onChange={setUserCode} />
      <NameField value={name} problem={action.problemWith("name")} onChange={setName} />
      <SectionPicker label="Shows" sections={sections} value={sectionId} problem={action.problemWith("sectionId")} onChange={(id = sectionId) => setSectionId(id)} />
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Pair
      </Button>
    </Sheet>
  );
}

export function JoinSheet({ sections: all, sectionId: first, onClose }: Props): VNode {
  const action = useAction({ fields: ["code", "sectionId"] });
  const sections = all.filter(({ id }) => id !== gameSection);
  const [code, setCode] = useState("");
  const [sectionId, setSectionId] = useState(first === gameSection ? sections[0]?.id : first);
  const join = (): Promise<void> => send<Scoreboard>("/join", { body: { code, sectionId }, expect: "id" }).then(onClose);
  return (
    <Sheet title="Join a shared board" onClose={onClose} onSubmit={() => action.run(join, "Joined. Tap Edit to add your nights.")}>
      <CodeField label="Invitation code" value={code} problem={action.problemWith("code")} onChange={setCode} />
      <SectionPicker label="Your section" sections={sections} value={sectionId} problem={action.problemWith("sectionId")} onChange={setSectionId} />
      <small>A leader of the board’s own section gets the code by tapping Share.</small>
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Join
      </Button>
    </Sheet>
  );
}

export function ShareSheet({ board, onClose }: BoardSheetProps): VNode {
  const action = useAction();
  const run = (body: ScoreboardChange, done: string): void => action.run(() => change(board, body), done);
  return (
    <Sheet title="Share this board" onClose={onClose} onSubmit={() => undefined}>
      <p>Invite another section. Its leaders can then add and change their own nights, and nobody else’s.</p>
      {board.invitation ? (
        <>
          <HandOver class="code invitation" value={board.invitation} message={`To share ${board.name}, open Boards in patrolsync, tap “Join a shared board” and enter ${board.invitation}`} />
          <small>Give this to one of its leaders. In Boards, they tap “Join a shared board”. It works once, for 7 days.</small>
          <Button key="withdraw" action={action} onClick={() => run({ invite: false }, "That code no longer works.")}>
            Withdraw the invitation
          </Button>
        </>
      ) : (
        <Button key="invite" action={action} class="primary" onClick={() => run({ invite: true }, "The invitation is ready.")}>
          Make an invitation
        </Button>
      )}
      <Problem text={action.error} />
      {board.guests.map(({ sectionId, name }) => (
        <div key={sectionId} class="night stack" role="group" aria-label={name}>
          <p>Shared with {name}</p>
          <Confirm action={action} text="Stop sharing" question="Their nights will be taken off the board." onConfirm={() => run({ removeGuest: sectionId }, `No longer shared with ${name}.`)} />
        </div>
      ))}
    </Sheet>
  );
}
