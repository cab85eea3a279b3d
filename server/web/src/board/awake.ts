/** Asks the screen to stay on, for as long as the page is shown. */
export function keepAwake(): void {
  let video: HTMLVideoElement | undefined;
  async function ask(): Promise<void> {
    if (document.hidden) return;
    try {
      await navigator.wakeLock.request("screen");
    } catch {
      // Plain http has no wake lock, but most devices stay on while a large video plays.
      video ??= blankVideo();
      await video.play();
    }
  }
  const tryAsking = () => void ask().catch(() => undefined);
  tryAsking();
  // Hiding the page ends a lock, and some browsers grant one only after a tap.
  document.addEventListener("visibilitychange", tryAsking);
  document.addEventListener("click", tryAsking, { once: true });
}

function blankVideo(): HTMLVideoElement {
  const canvas = Object.assign(document.createElement("canvas"), { width: 16, height: 16 });
  const video = Object.assign(document.createElement("video"), { muted: true, playsInline: true, srcObject: canvas.captureStream() });
  const paint = () => canvas.getContext("2d")?.fillRect(0, 0, 16, 16);
  paint();
  setInterval(paint, 10_000);
  video.setAttribute("aria-hidden", "true");
  document.body.prepend(video);
  return video;
}
