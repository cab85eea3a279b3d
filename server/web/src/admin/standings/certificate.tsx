// Certificates on A4, one page for each patrol. While the sheet is open, they are all that the browser prints.
import { render, type VNode } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";
import { count } from "../data/words.ts";
import { ordinal } from "../ui/ordinal.ts";
import { Sheet } from "../ui/parts.tsx";
import { keepsakeOf, type Keepsake, type Result } from "./keepsake.ts";
import type { SheetProps } from "./saved.tsx";
import { Ticks } from "./ticks.tsx";

/** Longer text is set smaller, so that a certificate keeps to its page. */
const sized = (text: string): string => (text.length > 80 ? "longest" : text.length > 40 ? "longer" : text.length > 16 ? "long" : "");

function Certificate({ keepsake: { whose, title, date }, result: { name, points, place, joint, winner, colour } }: { keepsake: Keepsake; result: Result }): VNode {
  return (
    <article class={`certificate ${colour}`}>
      <div>
        <p class={`whose ${sized(whose)}`}>{whose}</p>
        <svg viewBox="0 0 100 124" aria-hidden="true">
          <path class="ribbon" d="M30 76 16 116l17-6 10 13 7-35 7 35 10-13 17 6-14-40z" />
          <circle cx="50" cy="46" r="42" />
          <circle cx="50" cy="46" r="35" />
          <text x="50" y="55">
            {ordinal(place)}
          </text>
        </svg>
        <h1>{winner ? (joint ? "Joint winners" : "Winners") : `${joint ? "Joint " : ""}${ordinal(place)} place`}</h1>
        <p>This certificate is awarded to</p>
        <p class={`awarded ${sized(name)}`}>{name}</p>
        <p>with {points} in</p>
        <p class={`event ${sized(title)}`}>{title}</p>
        <footer>
          <p>{date}</p>
          <p class="signature">Signed</p>
        </footer>
      </div>
    </article>
  );
}

function usePrinted(pages: VNode[]): void {
  const [paper] = useState(() => Object.assign(document.createElement("div"), { className: "paper" }));
  useLayoutEffect(() => {
    document.body.prepend(paper);
    return () => {
      render(null, paper);
      paper.remove();
    };
  }, [paper]);
  useLayoutEffect(() => render(pages, paper));
}

export function CertificateSheet(props: SheetProps): VNode {
  const keepsake = keepsakeOf(props);
  const [ticked, setTicked] = useState(() => keepsake.results.filter(({ winner }) => winner).map(({ id }) => id));
  const pages = keepsake.results.filter(({ id }) => ticked.includes(id)).map((result) => <Certificate key={result.id} keepsake={keepsake} result={result} />);
  usePrinted(pages);
  return (
    <Sheet title="Print certificates" onClose={props.onClose} onSubmit={() => print()}>
      <p>Each patrol that you tick gets a page of A4. You can also save them as a PDF.</p>
      <Ticks label="Patrols" choices={keepsake.results.map(({ id, name, place }) => ({ id, text: `${place}. ${name}` }))} ticked={ticked} onChange={setTicked} />
      <button class="primary" disabled={pages.length === 0}>
        Print {count(pages.length, "certificate")}
      </button>
    </Sheet>
  );
}
