import type { ComponentChildren, VNode } from "preact";
import { useId, useLayoutEffect, useRef } from "preact/hooks";
import { asFailure, type Failure } from "../data/api.ts";
import { newSignIn, noticeSignIn } from "../data/sign-in.ts";
import { notify, state } from "../data/state.ts";
import type { Section } from "../data/types.ts";
import { acting, userIsActing } from "./acting.ts";
import { catchBack } from "./back.ts";

const icons = {
  points: "M6 21V4m0 1 13 5-13 5",
  history: "M12 7v5l3 2M21 12a9 9 0 1 1-18 0 9 9 0 0 1 18 0",
  boards: "M3 5h18v12H3zM8 21h8",
  settings: "M4 7h9m4 0h3M4 17h3m4 0h9M15 4v6M9 14v6",
  phone: "M7 3h10v18H7zM11 17h2",
  server: "M7 18a4 4 0 0 1-.5-8 6 6 0 0 1 11.5 1 3.5 3.5 0 0 1 0 7z",
  done: "m5 13 4 4L19 7",
  warning: "M12 4 2 20h20zM12 10v4m0 3v.01",
  close: "M6 6l12 12M18 6 6 18",
  more: "m9 6 6 6-6 6",
};

export type IconName = keyof typeof icons;

export const Icon = ({ name }: { name: IconName }): VNode => (
  <svg class="icon" viewBox="0 0 24 24" aria-hidden="true">
    <path d={icons[name]} />
  </svg>
);

interface SheetProps {
  title: string;
  onClose: () => void;
  onSubmit: () => void;
  children: ComponentChildren;
}

/**
 * A modal form, which rises from the bottom of a phone. It belongs to whoever opened it, and is never sent as anyone else.
 * If it leaves the screen without their doing, as when another leader deletes what it is about, a notice says so.
 */
export function Sheet({ title, onClose, onSubmit, children }: SheetProps): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const heading = useId();
  const owner = useRef(state.account?.userId).current;
  const latest = useRef({ title, onClose });
  useLayoutEffect(() => void (latest.current = { title, onClose }));
  useLayoutEffect(() => {
    const [element, opener, screen] = [dialog.current, document.activeElement, location.hash];
    element?.showModal();
    catchBack();
    return () => {
      const takenAway = element?.open && !userIsActing() && location.hash === screen;
      element?.close();
      if (opener instanceof HTMLElement) opener.focus();
      if (!state.account) return;
      if (state.account.userId !== owner) notify(`${state.account.name} has signed in on this phone, so the open form was closed.`);
      else if (takenAway && state.offeredPass === undefined) {
        notify(`The form “${latest.current.title}” has closed: what it was for has changed or gone.`);
        // Otherwise it would open by itself if its subject came back.
        latest.current.onClose();
      }
    };
  }, [owner]);

  async function submit(event: Event): Promise<void> {
    event.preventDefault();
    // Someone may have signed in from another tab.
    if (newSignIn()) await noticeSignIn().catch(asFailure);
    if (!dialog.current?.open || state.account?.userId !== owner) return;
    acting();
    onSubmit();
  }

  // A sheet that has gone still gets its close event, which must not close the one that took its place.
  return (
    <dialog ref={dialog} aria-labelledby={heading} onClickCapture={() => acting()} onClose={({ currentTarget }) => currentTarget.isConnected && onClose()}>
      <form onSubmit={(event) => void submit(event)}>
        <div class="line title">
          <h2 id={heading}>{title}</h2>
          <button type="button" class="plain" aria-label="Close" onClick={onClose}>
            <Icon name="close" />
          </button>
        </div>
        {children}
      </form>
    </dialog>
  );
}

export const Problem = ({ text, id }: { text?: string; id?: string }): VNode | null =>
  text ? (
    <p id={id} class="problem" role="alert">
      <Icon name="warning" />
      {text}
    </p>
  ) : null;

export const Empty = ({ icon, title, children }: { icon: IconName; title: string; children?: ComponentChildren }): VNode => (
  <div class="empty">
    <Icon name={icon} />
    <h2>{title}</h2>
    {children}
  </div>
);

export const explain = (failure: Failure): string => (failure.signedOut ? "Sign in to bring this up to date." : failure.message);

/** Stands in for data of which the phone has no copy yet. */
export const Missing = ({ what, failure }: { what: string; failure?: Failure }): VNode =>
  failure ? (
    <Empty icon="warning" title={`Could not get ${what}`}>
      <p>{explain(failure)} The app keeps trying.</p>
    </Empty>
  ) : (
    <p class="empty">Getting {what}…</p>
  );

export function SectionOptions({ sections }: { sections: Section[] }): VNode {
  const shared = ({ id, name }: Section): boolean => sections.some((other) => other.name === name && other.id !== id);
  return (
    <>
      {sections.map((section) => (
        <option key={section.id} value={section.id}>
          {shared(section) && section.groupName ? `${section.name} (${section.groupName})` : section.name}
        </option>
      ))}
    </>
  );
}

interface FieldProps {
  label: string;
  problem?: string;
  /** Renders the input, with the attributes that mark it as wrong. */
  children: (marks: { "aria-invalid": boolean; "aria-describedby"?: string }) => VNode;
}

/** A labelled input, with what is wrong with it underneath. */
export function Field({ label, problem, children }: FieldProps): VNode {
  const id = useId();
  return (
    <div class="field">
      <label>
        {label}
        {children({ "aria-invalid": Boolean(problem), "aria-describedby": problem && id })}
      </label>
      <Problem id={id} text={problem} />
    </div>
  );
}

export const NameField = ({ value, problem, onChange }: { value: string; problem?: string; onChange: (name: string) => void }): VNode => (
  <Field label="Name" problem={problem}>
    {(marks) => <input {...marks} required maxLength={60} autocomplete="off" value={value} onInput={(event) => onChange(event.currentTarget.value)} />}
  </Field>
);
