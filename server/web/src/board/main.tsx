import { render } from "preact";
import { keepAwake } from "./awake.ts";
import { runBoard } from "./board.ts";
import { linkToken, runLink } from "./link.ts";
import { Screen } from "./ui/Screen.tsx";
import { restoreSound } from "./sound.ts";
import type { Show } from "./view.ts";

const root = document.getElementById("app") ?? document.body;
const link = linkToken();
const show: Show = (view) => render(<Screen view={view} hasSound={link === undefined} />, root);
// Opening a link in a tab that already has this page changes only the fragment, and loads nothing.
addEventListener("hashchange", () => linkToken() !== link && location.reload());

if (link === undefined) {
  restoreSound();
  void runBoard(show);
  keepAwake();
  // Plain http has no service workers. The board then needs the network only to load.
  if ("serviceWorker" in navigator) {
    navigator.serviceWorker.register("/board/sw.js", { scope: "/board" }).catch(() => undefined);
  }
} else {
  void runLink(link, show);
}
