// Everything that a leader asks of the server shows that it is busy, and then that it worked or why not.
import type { ComponentChildren, VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { asFailure, onAnswer, type Failure } from "../data/api.ts";
import { notify, toast } from "../data/state.ts";
import { acting } from "./acting.ts";
import { Problem } from "./parts.tsx";

export interface Action {
  busy: boolean;
  /** Whether `run` would ignore more work now. */
  blocked: boolean;
  /** Why the last run failed, unless that is about one of the form's fields. */
  error?: string;
  /** Why the last run failed, if that is about this field or a part of it. */
  problemWith: (field: string) => string | undefined;
  /** Starts the work. Its success is announced with the string that it returns, or else with `done`. */
  run: (work: () => Promise<unknown>, done?: string) => void;
}

interface Options {
  /** The fields that show their own problems, by the server's names for them. */
  fields?: string[];
  /** Whether work that is asked for while some is under way waits its turn. Otherwise the buttons are disabled meanwhile. */
  inTurn?: boolean;
}

const isAbout = ({ field }: Failure, name: string): boolean => [".", "["].some((next) => `${field ?? ""}.`.startsWith(name + next));

/** With no answer the change may have been made, and that may be why its card has gone. */
const lateNotice = ({ unreachable, message }: Failure): string =>
  unreachable ? "No answer came to your last change, so check whether it was made." : `Your last change did not work. ${message}`;

export function useAction({ fields = [], inTurn = false }: Options = {}): Action {
  const [busy, setBusy] = useState(false);
  const [failure, setFailure] = useState<Failure>();
  const [reconnectedSince, setReconnectedSince] = useState<Failure>();
  const own = useRef({ running: 0, queue: Promise.resolve(), mounted: true }).current;
  // The clean-up of a useEffect runs a moment after the component has gone, and a failure in between would be lost.
  useLayoutEffect(() => () => void (own.mounted = false), [own]);
  useEffect(() => (failure?.unreachable ? onAnswer(() => setReconnectedSince(failure)) : undefined), [failure]);

  async function perform(work: () => Promise<unknown>, done?: string): Promise<void> {
    try {
      const result = await work();
      const message = typeof result === "string" ? result : done;
      if (message) toast(message);
    } catch (error) {
      // A sheet can be closed, or a card can go, before its answer comes.
      if (own.mounted) setFailure(asFailure(error));
      else notify(lateNotice(asFailure(error)));
    }
    setBusy(--own.running > 0);
  }

  const message = failure && failure === reconnectedSince ? "The connection is back. If your change is not shown, try again." : failure?.message;
  return {
    busy,
    blocked: busy && !inTurn,
    error: failure && fields.some((field) => isAbout(failure, field)) ? undefined : message,
    problemWith: (field) => (failure && isAbout(failure, field) ? message : undefined),
    run(work, done) {
      if (own.running > 0 && !inTurn) return;
      own.running++;
      setBusy(true);
      setFailure(undefined);
      own.queue = own.queue.then(() => perform(work, done));
      acting(own.queue);
    },
  };
}

interface ButtonProps {
  action: Action;
  id?: string;
  class?: string;
  "aria-label"?: string;
  "aria-pressed"?: boolean;
  disabled?: boolean;
  /** Makes it a link, for what is in the end a navigation or a download. */
  href?: string;
  /** Without it, the button submits its form. */
  onClick?: () => void;
  children: ComponentChildren;
}

/** A button that starts an action, and spins until that ends. */
export function Button({ action, onClick, href, disabled, class: style = "", ...rest }: ButtonProps): VNode {
  const [pressed, setPressed] = useState(false);
  useEffect(() => {
    if (!action.busy) setPressed(false);
  }, [action.busy]);
  const spinning = pressed && action.busy;
  const shared = {
    ...rest,
    "aria-busy": spinning,
    // Unlike `disabled`, this keeps the keyboard's focus on the button.
    "aria-disabled": spinning || action.blocked,
    onClick(event: Event) {
      if (href || spinning || action.blocked) event.preventDefault();
      if (spinning || action.blocked) return;
      setPressed(true);
      onClick?.();
    },
  };
  return href ? <a {...shared} class={`button ${style}`} href={href} /> : <button {...shared} class={style} type={onClick ? "button" : "submit"} disabled={disabled} />;
}

interface ConfirmProps {
  action: Action;
  text: string;
  question: string;
  onConfirm: () => void;
}

/** A button for what cannot be undone, which asks first. */
export function Confirm({ action, text, question, onConfirm }: ConfirmProps): VNode {
  const [stage, setStage] = useState<"asking" | "confirmed">();
  const answer = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => answer.current?.scrollIntoView({ block: "nearest" }), [stage]);
  const open = stage === "asking" || (stage === "confirmed" && action.busy);
  useEffect(() => {
    if (!open) setStage(undefined);
  }, [open]);
  return (
    <>
      <button type="button" class={open ? "" : "danger"} aria-disabled={action.blocked} onClick={() => action.blocked || setStage(open ? undefined : "asking")}>
        {open ? "Cancel" : text}
      </button>
      {open && (
        <div class="stack" ref={answer}>
          <Problem text={question} />
          <Button
            action={action}
            class="danger"
            onClick={() => {
              setStage("confirmed");
              onConfirm();
            }}
          >
            Yes, {text.toLowerCase()}
          </Button>
        </div>
      )}
    </>
  );
}
