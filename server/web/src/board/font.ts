/** Settles once text has its final width, in Lexend or else the device's own font. The letters are one from each of its files. */
export const fontReady = Promise.allSettled([document.fonts.load("600 1em Lexend", "aŵ")]);
