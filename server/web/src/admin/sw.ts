import { keepShell } from "../shared/shell.ts";

keepShell("/admin/");
