import { render } from "preact";
import { keepFocus } from "./focus.ts";
import { install } from "./install.ts";
import { watchForPass } from "./join.ts";
import { start } from "./sync.ts";
import { guardTaps } from "./tap-guard.ts";
import { App } from "./ui/app.tsx";
import { fetchOtherScreens } from "./ui/later.tsx";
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
