import { readFileSync } from "node:fs";
import { extname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "@playwright/test";
import type { Tap } from "../../src/admin/data/store/db.ts";
import { pack } from "../../src/admin/data/store/pack.ts";

const taps = (n: number, change: Partial<Tap>): Tap[] =>
  Array.from({ length: n }, (_, i) => ({ id: String(i), userId: 1, userName: "", sectionId: 9001, made: { at: i }, patrolId: "501", patrolName: "Eagles", points: 5, note: "", ...change }));

test("the JS and CSS of the first screen are within 40 kB gzipped", () => {
  const built = join(import.meta.dirname, "../../built/admin");
  // The page names every file that must arrive before its script runs.
  const files = readFileSync(join(built, "index.html"), "utf8").match(/assets\/[^"]+/g) ?? [];
  expect(new Set(files.map(extname))).toEqual(new Set([".js", ".css"]));
  expect(files.reduce((sum, name) => sum + gzipSync(readFileSync(join(built, name))).length, 0)).toBeLessThanOrEqual(40_000);
});

test("taps add up only as far as the limit on an award", () => {
  expect(pack(taps(201, {})).map(({ changes }) => changes.map(({ points }) => points))).toEqual([[1000, 5]]);
  expect(pack([...taps(1, { points: 1 }), ...taps(1, { points: -1 })])).toEqual([]);
});

test("a submission stays within the server's limits, and has one leader and one section", () => {
  expect(pack(taps(250, { note: "Knots" })).map(({ changes }) => changes.length)).toEqual([100, 100, 50]);
  const long = pack(taps(100, { note: "🦉".repeat(200) }));
  expect(long.flatMap(({ changes }) => changes)).toHaveLength(100);
  for (const { changes } of long) expect(Buffer.byteLength(JSON.stringify({ updates: changes }))).toBeLessThan(64 * 1024);
  expect(pack([...taps(1, {}), ...taps(1, { userId: 2 }), ...taps(1, { sectionId: 9002 })])).toHaveLength(3);
});
