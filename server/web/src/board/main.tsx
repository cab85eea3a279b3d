import { render } from "preact";
import { keepAwake } from "./awake.ts";
import { runBoard } from "./board.ts";
import { Screen } from "./ui/Screen.tsx";

const root = document.getElementById("app") ?? document.body;
void runBoard((view) => render(<Screen view={view} />, root));
keepAwake();

// Plain http has no service workers. The board then needs the network only to load.
if ("serviceWorker" in navigator) {
  navigator.serviceWorker.register("/board/sw.js", { scope: "/board" }).catch(() => undefined);
}
