/** Saves a file on the phone, under its own name. */
export function download(file: File): void {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(file), download: file.name });
  link.click();
  // Safari reads the file only once the leader has agreed to the download.
  setTimeout(() => URL.revokeObjectURL(link.href), 600_000);
}
