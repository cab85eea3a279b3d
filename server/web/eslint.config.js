import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

// The folders of the leaders' app, lowest first. Each may import only from the rows before its own.
const layers = [["data"], ["ui"], ["points", "history", "standings", "boards", "server"], ["helpers", "games"], ["settings"], ["shell"]];

const importRules = layers.flatMap((row, i) =>
  row.map((folder) => {
    const barred = layers.slice(i).flat().filter((other) => other !== folder);
    const pattern = { regex: `^(\\.\\./)+(${[...barred, "main", "sw"].join("|")})[/.]`, message: "See the order of the folders in eslint.config.js." };
    return { files: [`src/admin/${folder}/**/*.{ts,tsx}`], rules: { "no-restricted-imports": ["error", { patterns: [pattern] }] } };
  }),
);

export default defineConfig(
  { ignores: ["built", "test-results", "src/admin/data/openapi.d.ts"] },
  js.configs.recommended,
  {
    files: ["**/*.ts", "**/*.tsx"],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: {
      parserOptions: { project: ["tsconfig.json", "tsconfig.worker.json"], tsconfigRootDir: import.meta.dirname },
    },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": ["error", { ignoreArrowShorthand: true }],
    },
  },
  {
    // The build lowers new syntax for the browsers in vite.config.ts, but adds no missing method.
    files: ["src/**/*.ts", "src/**/*.tsx"],
    rules: {
      "no-restricted-syntax": ["error", { selector: "CallExpression[callee.property.name=/^(at|hasOwn)$/]", message: "Chrome 87 lacks this method." }],
    },
  },
  importRules,
  {
    files: ["src/**/*.tsx"],
    plugins: { hooks },
    rules: { "hooks/rules-of-hooks": "error", "hooks/exhaustive-deps": "error" },
  },
);
