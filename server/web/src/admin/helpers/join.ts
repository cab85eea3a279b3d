// How a helper's phone takes up a pass, whose address is /admin/#pass=TOKEN.
import { asFailure, Failure, request } from "../data/api.ts";
import { adoptHelper, doubt } from "../data/store/account.ts";
import { randomId } from "../data/store/pack.ts";
import { update } from "../data/state.ts";
import { sendAll, wake } from "../data/sync.ts";
import type { Session } from "../data/types.ts";

const keyName = "patrolsync-pass-key";

/** Moves a token from the address to the history entry's state, where it survives a reload but cannot be copied or bookmarked. */
function noticePass(): void {
  const pass = /^#pass=(\w*)/.exec(location.hash)?.[1];
  if (pass !== undefined) history.replaceState({ pass }, "", location.pathname);
  update({ offeredPass: (history.state as { pass?: string } | null)?.pass });
}

export function watchForPass(): void {
  noticePass();
  // A change of the hash fires this too, and before the screens hear of it.
  addEventListener("popstate", noticePass);
}

/** Forgets the offered pass, and asks the server who is now signed in. */
export function closeOffer(): void {
  history.replaceState(null, "");
  noticePass();
  void wake();
}

/** Redeems a pass, which ends the session that this browser had. */
export async function join(token: string): Promise<void> {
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
