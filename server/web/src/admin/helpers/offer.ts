// The pass that a tab was opened with, whose address is /admin/#pass=TOKEN.
import { update } from "../data/state.ts";
import { wake } from "../data/sync.ts";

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
