import type { VNode } from "preact";
import { waitingGrants, type ScreenProps } from "../data/state.ts";
import { WaitingGrants } from "../helpers/grants.tsx";
import { Check } from "../history/check.tsx";

/** All that waits for a leader's answer: awards, and after a restore passes and links. */
export function CheckScreen({ s }: ScreenProps): VNode {
  if (waitingGrants(s).length === 0) return <Check s={s} />;
  return (
    <>
      {Boolean(s.account?.needsAttention) && <Check s={s} />}
      <WaitingGrants s={s} />
    </>
  );
}
