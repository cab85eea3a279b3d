// Large text, a zoomed page and a phone on its side all leave less room, counted
// in letters. The style sheets learn of that from two classes on the body. A
// media query would not follow the page's own text size, and the older browsers
// in vite.config.ts have no container queries.

/** In rem: the narrowest phone at its usual text size, and the least height in which a fixed header leaves enough. */
const least = { width: 20, height: 26 };

export function measureRoom(): void {
  const letter = document.body.appendChild(Object.assign(document.createElement("div"), { className: "letter" }));
  function measure(): void {
    const rem = letter.getBoundingClientRect().width;
    const narrow = document.body.classList.toggle("narrow", innerWidth < least.width * rem);
    document.body.classList.toggle("cramped", narrow || innerHeight < least.height * rem);
  }
  new ResizeObserver(measure).observe(letter);
  addEventListener("resize", measure);
}
