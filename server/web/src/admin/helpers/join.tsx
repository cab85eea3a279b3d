// How a helper's phone takes up a pass, which it has scanned or been given to paste.
import type { VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { asFailure, Failure, request } from "../data/api.ts";
import { onPhone } from "../data/rows.ts";
import { passEnded, toast, update, type ScreenProps, type State } from "../data/state.ts";
import { adoptHelper, doubt } from "../data/store/account.ts";
import { randomId } from "../data/store/pack.ts";
import { sendAll } from "../data/sync.ts";
import type { Session } from "../data/types.ts";
import { count } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { HandOver } from "../ui/hand-over.tsx";
import { Field, Problem, Sheet } from "../ui/parts.tsx";
import { closeOffer } from "./offer.ts";

const keyName = "patrolsync-pass-key";

export const holding = (s: State): string => (onPhone(s).length > 0 ? ` This phone holds ${count(onPhone(s).length, "unsent award")}.` : "");

/** Whether this phone has joined with the pass that has this token. */
function isOwn({ account }: State, token: string): boolean {
  const end = account?.pass?.tokenEnd;
  return end !== undefined && token.toUpperCase().endsWith(end);
}

/** Returns what joining would end, if anything. */
function warningOf(s: State, token: string): string | undefined {
  const { account } = s;
  if (!account || isOwn(s, token)) return undefined;
  if (passEnded(s)) return holding(s).trim();
  return (account.pass ? `Joining with another pass ends ${account.name}'s pass.` : `Joining signs ${account.name} out of this phone.`) + holding(s);
}

/** Redeems a pass, which ends the session that this browser had. */
async function join(token: string): Promise<void> {
  await sendAll();
  // The browser has one key, so that it can ask again after a lost reply, even from a second scan of the code.
  const key = localStorage.getItem(keyName) ?? randomId();
  localStorage.setItem(keyName, key);
  // If the reply is lost the cookie may still have changed, so no tab takes a tap until it is known whose that is.
  await doubt();
  const call = { method: "POST", headers: { "X-Idempotency-Key": key }, body: { token }, expect: "csrfToken" } as const;
  const session = await request<Session>("/api/admin/passes/redeem", call).catch((error: unknown) => {
    const { signedOut, status } = asFailure(error);
    if (signedOut || status === 400) throw new Failure("pass_ended", "This pass has ended, or has been used on another phone. Ask a leader for a new one.");
    throw error;
  });
  update({ linkFailure: undefined });
  await adoptHelper(session);
  closeOffer();
}

/** Only on an iPhone or an iPad, outside a home-screen app, is this false. Such an app shares no storage with the browser. */
const inIPhoneBrowser = (): boolean => (navigator as { standalone?: boolean }).standalone === false;

/** Asks before it redeems a pass, so that a link's preview, or a leader who checks the address, spends nothing. */
export function Join({ s }: ScreenProps): VNode {
  const action = useAction();
  const token = s.offeredPass ?? "";
  const joined = !action.busy && isOwn(s, token) && !passEnded(s);
  useLayoutEffect(() => {
    if (!joined) return;
    closeOffer();
    toast("You have joined with this pass already.");
  }, [joined]);
  const warning = warningOf(s, token);
  return (
    <main class="welcome">
      <h1>Join as a helper?</h1>
      <p>This pass lets you award points. It works on one phone only, so join in the browser that you will use.</p>
      {warning && <p class="card warn">{warning}</p>}
      {inIPhoneBrowser() && (
        <details class="card">
          <summary>Want it on your Home Screen? Do that first</summary>
          <p>Copy the pass, and choose Add to Home Screen in Safari’s Share menu. Open the app there while you have signal, and tap Paste a pass.</p>
          <HandOver value={`${location.origin}${location.pathname}#pass=${token}`} />
        </details>
      )}
      <Button action={action} class="button primary" onClick={() => action.run(() => join(token), "You have joined.")}>
        Join on this phone
      </Button>
      <Button action={action} class="button" onClick={closeOffer}>
        Not now
      </Button>
      <Problem text={action.error} />
    </main>
  );
}

/** Returns the token in what was pasted: a pass's address, a message that has one, or the token alone. */
function tokenIn(pasted: string): string {
  const text = pasted.replace(/\s/g, "");
  const token = (/(?:#|%23)pass(?:=|%3D)([A-Z2-7]{26})/i.exec(text) ?? /^([A-Z2-7]{26})$/i.exec(text))?.[1];
  if (token) return token;
  const why = pasted.includes("#link=") ? "That is a link for reading the scores. Ask a leader for a pass." : "That is not a whole pass. Copy all of its address, and paste it here.";
  throw new Failure("invalid_request", why, 400, 0, "token");
}

function PasteSheet({ s, onClose }: { s: State; onClose: () => void }): VNode {
  const action = useAction({ fields: ["token"] });
  const [pasted, setPasted] = useState("");
  async function paste(): Promise<string> {
    const token = tokenIn(pasted);
    if (!isOwn(s, token) || passEnded(s)) await join(token);
    onClose();
    return "You have joined.";
  }
  const warning = warningOf(s, "");
  return (
    <Sheet title="Join as a helper" onClose={onClose} onSubmit={() => action.run(paste)}>
      <Field label="The pass’s address" problem={action.problemWith("token")}>
        {(marks) => <input {...marks} required inputMode="url" autocomplete="off" autocapitalize="off" spellcheck={false} value={pasted} onInput={(event) => setPasted(event.currentTarget.value)} />}
      </Field>
      {warning && <p class="card warn">{warning}</p>}
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Join on this phone
      </Button>
    </Sheet>
  );
}

/** A home-screen app has no address bar, and a scanned code opens the browser, so this is its way to take a pass. */
export function PastePass({ s }: ScreenProps): VNode {
  const [open, setOpen] = useState(false);
  return (
    <>
      <button class="button" onClick={() => setOpen(true)}>
        Paste a pass
      </button>
      {open && <PasteSheet s={s} onClose={() => setOpen(false)} />}
    </>
  );
}
