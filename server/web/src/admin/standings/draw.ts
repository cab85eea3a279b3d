// Draws standings as a picture. It is as tall as its text needs, so that no name is cut short.
import type { Colour } from "../data/types.ts";
import { figure } from "../data/words.ts";
import type { Keepsake, Result } from "./keepsake.ts";
import { listNames } from "./words.ts";

const width = 1080;
const margin = 64;
const inks = { page: "#14402f", card: "#fff", ink: "#17201b", light: "#fff", soft: "#cfe5d9", gold: "#ffd23f" };

interface Style {
  size: number;
  ink: string;
  weight?: number;
  align?: CanvasTextAlign;
}

/** Matches a letter with its accents, or a whole emoji. */
const letters = /\p{RI}{2}|.(?:\p{M}|\p{Emoji_Modifier}|\u200d.)*/gsu;

/** Lays text out downwards, and keeps the strokes until the picture's height is known. */
class Layout {
  readonly strokes: (() => void)[] = [];

  constructor(private readonly pen: CanvasRenderingContext2D) {}

  private use({ size, ink, weight = 700, align = "left" }: Style): void {
    Object.assign(this.pen, { font: `${weight} ${size}px system-ui, sans-serif`, fillStyle: ink, textAlign: align, textBaseline: "middle" });
  }

  measure(text: string, style: Style): number {
    this.use(style);
    return this.pen.measureText(text).width;
  }

  /** Breaks at spaces, and inside a word only if it is wider than a line. */
  lines(text: string, style: Style, room: number): string[] {
    const fits = (line: string): boolean => this.measure(line.trimEnd(), style) <= room;
    const pieces = (text.match(/\S+\s*/g) ?? []).flatMap((word) => (fits(word) ? word : (word.match(letters) ?? [])));
    const lines: string[] = [];
    for (const piece of pieces) {
      const line = lines.pop() ?? "";
      lines.push(...(line === "" || fits(line + piece) ? [line + piece] : [line, piece]));
    }
    return lines.map((line) => line.trimEnd());
  }

  /** Writes lines from `top`, and returns where they end. */
  write(lines: string[], style: Style, x: number, top: number): number {
    this.strokes.push(() => {
      this.use(style);
      lines.forEach((line, i) => this.pen.fillText(line, x, top + heightOf(i + 0.5, style)));
    });
    return top + heightOf(lines.length, style);
  }

  centre(text: string, style: Style, top: number): number {
    return this.write(this.lines(text, style, width - 2 * margin), { ...style, align: "center" }, width / 2, top);
  }

  fill(ink: string, ...box: [x: number, y: number, width: number, height: number]): void {
    this.strokes.push(() => {
      this.pen.fillStyle = ink;
      this.pen.fillRect(...box);
    });
  }
}

const heightOf = (lines: number, { size }: Style): number => lines * size * 1.25;

/** Reads a patrol's colour from the style sheet. */
function inkOf(canvas: HTMLCanvasElement, colour: Colour): string {
  canvas.classList.add(colour);
  const rgb = getComputedStyle(canvas).getPropertyValue("--rgb");
  canvas.classList.remove(colour);
  return `rgb(${rgb})`;
}

function row(layout: Layout, { name, score, place, joint, winner }: Result, stripe: string, top: number): number {
  const style = { size: 48, ink: inks.ink };
  const [left, right] = [margin + 190, width - margin - 32];
  const lines = layout.lines(name, style, right - left - layout.measure(figure(score), style) - 32);
  const height = heightOf(lines.length, style) + 48;
  const middle = top + (height - heightOf(1, style)) / 2;
  layout.fill(winner ? inks.gold : inks.card, margin, top, width - 2 * margin, height);
  layout.fill(stripe, margin, top, 24, height);
  layout.write([`${place}${joint ? "=" : ""}`], style, margin + 56, middle);
  layout.write(lines, style, left, top + 24);
  layout.write([figure(score)], { ...style, align: "right" }, right, middle);
  return top + height + 14;
}

/** The canvas must be in the page. */
export function draw(canvas: HTMLCanvasElement, { whose, title, date, note, results }: Keepsake): void {
  const pen = canvas.getContext("2d");
  if (!pen) return;
  const layout = new Layout(pen);
  const small = { size: 34, ink: inks.soft, weight: 400 };
  let y = layout.centre(whose, { ...small, size: 40 }, margin);
  y = layout.centre(title, { size: title.length > 30 ? 60 : 84, ink: inks.light }, y + 12) + 36;
  const winners = results.filter(({ winner }) => winner).map(({ name }) => name);
  if (winners.length > 0) {
    const names = listNames(winners);
    y = layout.centre(winners.length > 1 ? "Joint winners" : "Winners", { ...small, size: 40, ink: inks.gold }, y);
    y = layout.centre(names, { size: names.length > 40 ? 52 : 96, ink: inks.gold }, y) + 40;
  }
  for (const result of results) y = row(layout, result, inkOf(canvas, result.colour), y);
  y = layout.centre(date, small, layout.centre(note ?? "", small, y + 22));

  Object.assign(canvas, { width, height: Math.ceil(y + margin) });
  pen.fillStyle = inks.page;
  pen.fillRect(0, 0, width, canvas.height);
  for (const stroke of layout.strokes) stroke();
}
