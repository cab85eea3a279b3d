// Points is drawn before the other screens' code has arrived. That code is
// fetched straight afterwards, and not when a screen is first opened. By then
// the signal may have gone, with no service worker on plain http, or a new
// version may have replaced this one's files.
import type { VNode } from "preact";
import { request } from "../data/api.ts";
import { controlledAtLoad } from "../data/install.ts";
import { update, type ScreenProps } from "../data/state.ts";
import { Button, useAction } from "../ui/action.tsx";
import type * as OtherScreens from "./other-screens.ts";
import { Empty, Missing, Problem } from "../ui/parts.tsx";

let screens: typeof OtherScreens | undefined;

export async function fetchOtherScreens(): Promise<void> {
  screens = await import("./other-screens.ts").catch(() => undefined);
  update({ otherScreens: screens ? "loaded" : "failed" });
}

/** Browsers remember an import that failed, so only a new page can try again. */
async function reload(): Promise<void> {
  // With no service worker and no signal, that page would be the browser's error, and the leader could no longer award.
  if (!controlledAtLoad) await request("/api/health", {});
  location.reload();
}

function NotLoaded(): VNode {
  const action = useAction();
  return (
    <Empty icon="warning" title="This screen did not load">
      <p>You can still award points, and a reload loses none.</p>
      <Button action={action} class="primary" onClick={() => action.run(reload)}>
        Reload
      </Button>
      <Problem text={action.error} />
    </Empty>
  );
}

/** Returns a component that shows one of the other screens, once it can. */
export const later =
  (name: keyof typeof OtherScreens) =>
  (props: ScreenProps): VNode => {
    if (!screens) return props.s.otherScreens === "failed" ? <NotLoaded /> : <Missing what="this screen" />;
    const Screen = screens[name];
    return <Screen {...props} />;
  };
