// The waits that a leader can feel. The browser tests skip them by these names.

/** How long a control ignores taps: longer than a double tap, and shorter than it takes to see a new button and aim at it. */
export const settleMs = 400;

/** How long the dock offers to undo a tap. The bar in styles/frame.css runs for as long. */
export const undoMs = 4000;
