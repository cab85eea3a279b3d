// Register it as "/board/sw.js" with the scope "/board".
import { keepShell } from "../shared/shell.ts";

keepShell("/board");
