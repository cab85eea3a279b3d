import { undoLastAction } from "../data/actions.ts";

function onKeyDown(event: KeyboardEvent): void {
  const { key, repeat, ctrlKey, metaKey, shiftKey, target } = event;
  // A held Enter is one press, as a held space bar is. It would otherwise press a button again and again, and then whatever got the focus next.
  if (key === "Enter" && repeat) {
    event.preventDefault();
    event.stopPropagation();
  }
  // In a form, these keys take back typing.
  const inForm = target instanceof Element && target.closest("dialog, input, textarea");
  if ((ctrlKey || metaKey) && key.toLowerCase() === "z" && !shiftKey && !repeat && !inForm) undoLastAction();
}

export const watchKeys = (): void => addEventListener("keydown", onKeyDown, true);
