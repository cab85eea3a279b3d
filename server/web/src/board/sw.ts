// Register it as "/board/sw.js" with the scope "/board".
import { keepShell } from "../common/shell.ts";

keepShell("/board");
