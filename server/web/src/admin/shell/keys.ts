/** Makes a held Enter count as one press, as a held space bar does. It would otherwise press a button again and again, and then whatever got the focus next. */
export function guardKeys(): void {
  addEventListener(
    "keydown",
    (event) => {
      if (event.key !== "Enter" || !event.repeat) return;
      event.preventDefault();
      event.stopPropagation();
    },
    true,
  );
}
