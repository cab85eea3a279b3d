// Lexend is by the Lexend Project Authors, under the SIL Open Font License: see public/lexend-licence.txt.
import latin from "./fonts/lexend-latin-600-normal.woff2";
import latinExtended from "./fonts/lexend-latin-ext-600-normal.woff2";

async function add(url: string, unicodeRange: string): Promise<void> {
  const face = new FontFace("Lexend", await (await fetch(url)).arrayBuffer(), { weight: "600", unicodeRange });
  document.fonts.add(await face.load());
}

/**
 * Settles once text has its final width, in Lexend or else the device's own font.
 * The files are fetched, since the page's policy has no font-src for a style sheet to use.
 */
export const fontReady = Promise.allSettled([
  add(latinExtended, "U+0100-02FF, U+1E00-1EFF"),
  add(latin, "U+0000-00FF, U+0131, U+0152-0153, U+2000-206F, U+2212"),
]);
