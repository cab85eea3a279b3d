import type { VNode } from "preact";
import { useRef, useState } from "preact/hooks";
import { Problem } from "./parts.tsx";

interface Props {
  /** An address or a code, which is shown and is what Copy copies. */
  value: string;
  /** The message that Share sends. It must contain the value. Without one, there is no Share. */
  message?: string;
  class?: string;
}

/** Shows something that is meant for another phone, with Copy and, where the browser has a share sheet, Share. */
export function HandOver({ value, message, class: style = "address" }: Props): VNode {
  const shown = useRef<HTMLParagraphElement>(null);
  const [result, setResult] = useState<"copied" | "failed">();

  async function copy(): Promise<void> {
    if (shown.current) getSelection()?.selectAllChildren(shown.current);
    if (isSecureContext) await navigator.clipboard.writeText(value);
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- A page on plain http, as at camp, has no other way to the clipboard.
    else if (!document.execCommand("copy")) throw new Error("The browser refused to copy.");
    setResult("copied");
  }

  // Closing the share sheet counts as an error too.
  const fail = (error: unknown): void => setResult(error instanceof DOMException && error.name === "AbortError" ? undefined : "failed");
  return (
    <>
      <p ref={shown} class={style}>
        {value}
      </p>
      <div class="buttons">
        <button type="button" aria-live="polite" onClick={() => void copy().catch(fail)}>
          {result === "copied" ? "Copied" : "Copy"}
        </button>
        {message && "share" in navigator && (
          <button type="button" onClick={() => void navigator.share({ text: message }).catch(fail)}>
            Share
          </button>
        )}
      </div>
      <Problem text={result === "failed" ? "The browser would not do that. Press and hold the text to copy it." : undefined} />
    </>
  );
}
