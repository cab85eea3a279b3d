// A picture of standings, to send to parents. It is made on the phone, and needs no signal.
import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import { download } from "../ui/download.ts";
import { Problem, Sheet } from "../ui/parts.tsx";
import { draw } from "./draw.ts";
import { keepsakeOf } from "./keepsake.ts";
import type { SheetProps } from "./saved.tsx";

export function PictureSheet(props: SheetProps): VNode {
  const [keepsake] = useState(() => keepsakeOf(props));
  const canvas = useRef<HTMLCanvasElement>(null);
  // The file is ready before the tap, since a phone opens its share sheet only in direct answer to one.
  const [file, setFile] = useState<File>();
  const [problem, setProblem] = useState<string>();
  useEffect(() => {
    if (!canvas.current) return;
    draw(canvas.current, keepsake);
    const name = `${keepsake.title.replace(/[^\p{L}\p{M}\p{N}]+/gu, " ").trim() || "Standings"}.png`;
    canvas.current.toBlob((blob) => (blob ? setFile(new File([blob], name, { type: blob.type })) : setProblem("This phone could not make the picture.")));
  }, [keepsake]);

  async function share(files: File[]): Promise<void> {
    try {
      await navigator.share({ files });
    } catch (error) {
      // Closing the share sheet is an AbortError.
      if (!(error instanceof DOMException) || error.name !== "AbortError") setProblem("The picture could not be shared. Download it instead.");
    }
  }

  const shares = file && "canShare" in navigator && navigator.canShare({ files: [file] });
  return (
    <Sheet title="A picture for parents" onClose={props.onClose} onSubmit={() => undefined}>
      <canvas ref={canvas} class="picture" role="img" aria-label={`${keepsake.title}: ${keepsake.results.map(({ name, points }) => `${name}, ${points}`).join("; ")}`} />
      <Problem text={problem} />
      <div class="buttons">
        {shares && (
          <button type="button" class="primary" onClick={() => void share([file])}>
            Share
          </button>
        )}
        <button type="button" class={shares ? "" : "primary"} disabled={!file} onClick={() => file && download(file)}>
          Download
        </button>
      </div>
    </Sheet>
  );
}
