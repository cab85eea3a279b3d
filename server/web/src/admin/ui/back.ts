// The browser's Back closes a sheet, and leaves the screen behind it as it is.
// For that, a sheet adds an entry to the browser's history. Taking the entry away
// when the sheet closes would race with the next tap on a link. So it stays for
// the next sheet to use, and a Back that finds no sheet to close goes one further.

const marks = (): { sheet?: "over" | "under" } => (history.state as object | null) ?? {};

let wasOver = marks().sheet === "over";

export function catchBack(): void {
  if (marks().sheet === "over") return;
  history.replaceState({ ...marks(), sheet: "under" }, "");
  history.pushState({ ...marks(), sheet: "over" }, "");
  wasOver = true;
}

addEventListener("popstate", () => {
  const top = Array.from(document.querySelectorAll<HTMLDialogElement>("dialog[open]")).pop();
  if (top) top.close();
  else if (wasOver && marks().sheet === "under") history.back();
  wasOver = marks().sheet === "over";
});
