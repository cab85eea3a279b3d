/** Sizes are in pixels. */
export interface Layout {
  rows: number;
  /** The room above the first row. */
  top: number;
  rowWidth: number;
  rowHeight: number;
  gap: number;
  fontSize: number;
  /** The room for a name, in ems of fontSize. */
  nameRoom: number;
}

/** The ems of a row that are not name or digits: the place, the dot and padding. See board.css. */
const furniture = 2.75;
/** A name wider than this many ems is drawn smaller by itself, rather than shrinking them all. */
const longName = 6;
const smallestName = 0.55;
/** The ems that an emblem takes. */
export const emblemWidth = 1.2;

const ruler = document.createElement("canvas").getContext("2d");

/** Returns the text's width in ems. */
export function measure(text: string): number {
  if (!ruler) return text.length;
  ruler.font = `600 100px ${getComputedStyle(document.body).fontFamily}`;
  return ruler.measureText(text).width / 100 + 0.1;
}

/**
 * Returns an emblem if this device draws it as one picture. One that no font has comes out as
 * nothing, as several pictures, or as the same box as a code that will never be a character.
 */
export function drawable(emblem: string | undefined): string | undefined {
  if (!emblem || !ruler) return emblem;
  ruler.font = `600 100px ${getComputedStyle(document.body).getPropertyValue("--emoji")}`;
  const [drawn, box] = [ruler.measureText(emblem), ruler.measureText("\u{10FFFF}")];
  const isBox = (["width", "actualBoundingBoxLeft", "actualBoundingBoxRight", "actualBoundingBoxAscent"] as const).every((side) => drawn[side] === box[side]);
  return drawn.width > 50 && drawn.width < 160 && !isBox ? emblem : undefined;
}

/** Finds the number of columns that gives the largest text. `names` and `total` are widths in ems, and `total` includes any emblem. */
export function layOut(width: number, height: number, names: number[], total: number): Layout {
  const wanted = furniture + total + Math.min(longName, Math.max(3, ...names));
  const inColumns = (columns: number): Layout => {
    const rows = Math.ceil(names.length / columns);
    const gap = Math.min(height / rows / 10, width / 50);
    const rowWidth = (width - gap * (columns - 1)) / columns;
    const tallest = (height - gap * (rows - 1)) / rows;
    const fontSize = Math.min(tallest * 0.7, rowWidth / wanted);
    const rowHeight = Math.min(tallest, fontSize * 3);
    const top = (rows * (tallest - rowHeight)) / 2;
    return { rows, top, rowWidth, rowHeight, gap, fontSize, nameRoom: rowWidth / fontSize - furniture - total };
  };
  // One list is easier to read as a ranking, so another column has to be worth it.
  return [2, 3, 4].map(inColumns).reduce((best, next) => (next.fontSize > best.fontSize * 1.1 ? next : best), inColumns(1));
}

/** Returns the size of a name, in ems. At the smallest, it may take two lines. */
export function nameSize(width: number, layout: Layout): number {
  return Math.max(smallestName, Math.min(1, layout.nameRoom / width));
}

/** Fits a reason under a name. A long one is drawn smaller, then on two lines if the row is tall enough, and is then cut short. */
export function reasonStyle(width: number, { nameRoom, rowHeight, fontSize }: Layout) {
  const lines = rowHeight / fontSize > 1.8 ? 2 : 1;
  return { fontSize: `${Math.max(0.32, Math.min(0.42, nameRoom / width))}em`, WebkitLineClamp: String(lines) };
}
