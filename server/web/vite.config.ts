// `vite build --mode NAME` builds src/NAME into built/NAME, which is served under /NAME/.
import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative, sep } from "node:path";
import { build, defineConfig, type Plugin } from "vite";

// Halls have old tablets and televisions.
const target = ["chrome87", "safari15.4", "firefox98"];

/** Builds an app's sw.ts, if it has one, once the files that it must keep offline are known. */
function serviceWorker(root: string, outDir: string, base: string): Plugin {
  return {
    name: "service-worker",
    async closeBundle() {
      const entry = join(root, "sw.ts");
      if (!existsSync(entry) || !existsSync(outDir)) return;
      const files = readdirSync(outDir, { recursive: true, withFileTypes: true })
        .filter((file) => file.isFile())
        .map((file) => relative(outDir, join(file.parentPath, file.name)).replaceAll(sep, "/"))
        .sort();
      const hash = createHash("sha256");
      for (const file of files) hash.update(file).update(readFileSync(join(outDir, file)));
      const version = hash.digest("hex").slice(0, 12);
      // The server sends this as X-Shell-Version.
      writeFileSync(join(outDir, "version.txt"), version);
      await build({
        configFile: false,
        logLevel: "warn",
        publicDir: false,
        define: {
          SHELL_FILES: JSON.stringify(files.filter((file) => file !== "index.html").map((file) => base + file)),
          SHELL_VERSION: JSON.stringify(version),
        },
        build: { target, outDir, emptyOutDir: false, lib: { entry, name: "sw", formats: ["iife"], fileName: () => "sw.js" } },
      });
    },
  };
}

export default defineConfig(({ mode }) => {
  const root = join(import.meta.dirname, "src", mode);
  const outDir = join(process.env.BUILT ?? join(import.meta.dirname, "built"), mode);
  const base = `/${mode}/`;
  return {
    root,
    base,
    // The content security policy allows nothing inline.
    build: { target, outDir, emptyOutDir: true, assetsInlineLimit: 0, modulePreload: { polyfill: false }, rolldownOptions: { external: ["/board/twemoji.woff2"] } },
    plugins: [serviceWorker(root, outDir, base)],
  };
});
