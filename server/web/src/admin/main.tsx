import { render } from "preact";
import { keepFocus } from "./shell/focus.ts";
import { install } from "./data/install.ts";
import { watchForPass } from "./helpers/join.ts";
import { start } from "./data/sync.ts";
import { guardTaps } from "./shell/tap-guard.ts";
import { App } from "./shell/app.tsx";
import { fetchOtherScreens } from "./shell/later.tsx";
import "./styles/base.css";
import "./styles/frame.css";
import "./styles/screens.css";

guardTaps();
keepFocus();
watchForPass();
render(<App />, document.body.appendChild(document.createElement("div")));
void start();
void fetchOtherScreens();
install();
