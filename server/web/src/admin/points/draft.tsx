// Points are typed in on a walk round the hall, and a form may be closed on the way. So what
// it holds is kept, for its own leader and section, until it is awarded, and again if that is undone.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { award } from "../data/actions.ts";
import { asFailure } from "../data/api.ts";
import { writeFor } from "../data/store/copies.ts";
import type { Change, Draft } from "../data/store/db.ts";
import { state } from "../data/state.ts";
import { moment } from "../data/words.ts";

/** Last week's is of no use. */
const lastsMs = 4 * 3600_000;

const isFresh = ({ at }: Draft): boolean => Math.abs(Date.now() - at) < lastsMs;

/** The changes that are still on their way to storage, oldest first. A form that opens meanwhile must see them. */
let storing: { userId: number; key: string; draft?: Draft }[] = [];

function draftOf(userId: number, key: string): Draft | undefined {
  const latest = storing.filter((change) => change.userId === userId && change.key === key).pop();
  const draft = latest ? latest.draft : state.account?.drafts?.[key];
  return draft && isFresh(draft) ? draft : undefined;
}

/** Stores a form's fields, or with none forgets them. */
function keep(userId: number, key: string, fields?: Draft["fields"]): void {
  const change = { userId, key, draft: fields && { at: Date.now(), fields } };
  storing.push(change);
  void writeFor(userId, (tx, account) => {
    const drafts = Object.fromEntries(Object.entries(account.drafts ?? {}).filter(([other, draft]) => other !== key && isFresh(draft)));
    if (change.draft) drafts[key] = change.draft;
    return tx.objectStore("account").put({ ...account, drafts }, "current");
  })
    .catch(asFailure)
    .then(() => (storing = storing.filter((other) => other !== change)));
}

export interface Form<T> {
  fields: T;
  /** When it was last typed in, if it opened with something kept. */
  keptAt?: number;
  edit: (change: Partial<T>) => void;
  clear: () => void;
  award: (changes: Change[]) => void;
}

/** `name` tells a section's forms apart. `resume` gives the fields with which a kept form opens. */
export function useForm<T extends Draft["fields"]>(sectionId: number, name: string, blank: T, resume = (kept: T): T => kept): Form<T> {
  const key = `${sectionId} ${name}`;
  const [{ userId, kept }] = useState(() => {
    const userId = state.account?.userId ?? 0;
    return { userId, kept: draftOf(userId, key) };
  });
  const [fields, setFields] = useState(kept ? resume({ ...blank, ...kept.fields }) : blank);
  return {
    fields,
    keptAt: kept?.at,
    edit(change) {
      setFields({ ...fields, ...change });
      keep(userId, key, { ...fields, ...change });
    },
    clear() {
      setFields(blank);
      keep(userId, key);
    },
    award(changes) {
      keep(userId, key);
      award(changes, () => keep(userId, key, fields));
    },
  };
}

/** Says that a form did not open blank. */
export const Kept = ({ form: { keptAt, clear } }: { form: Pick<Form<unknown>, "keptAt" | "clear"> }): VNode | null =>
  keptAt === undefined ? null : (
    <div class="line">
      <small>Kept from {moment(keptAt)}, and not awarded.</small>
      <button type="button" onClick={clear}>
        Start again
      </button>
    </div>
  );
