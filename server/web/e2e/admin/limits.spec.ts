import { readFileSync } from "node:fs";
import { extname, join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, test } from "@playwright/test";
import type { Entry } from "../../src/admin/data/store/db.ts";
import { companions } from "../../src/admin/data/store/pack.ts";

const taps = (n: number, origin: Partial<Entry> = {}, note = ""): Entry[] =>
  Array.from({ length: n }, (_, i) => {
    const changes = [{ id: String(i), patrolId: "501", patrolName: "Eagles", points: 5, note }];
    return { key: String(i), userId: 1, userName: "", sectionId: 9001, made: { at: i }, burst: "a", changes, tries: 0, queued: false, ...origin };
  });

/** Returns the changes of the first submission that is made from a queue. */
const firstSubmission = (queue: Entry[]): Entry["changes"] => queue.slice(0, 1).flatMap((entry) => [entry, ...companions(entry, queue)]).flatMap(({ changes }) => changes);

test("the JS and CSS of the first screen are within 40 kB gzipped", () => {
  const built = join(import.meta.dirname, "../../built/admin");
  // The page names every file that must arrive before its script runs.
  const files = readFileSync(join(built, "index.html"), "utf8").match(/assets\/[^"]+/g) ?? [];
  expect(new Set(files.map(extname))).toEqual(new Set([".js", ".css"]));
  expect(files.reduce((sum, name) => sum + gzipSync(readFileSync(join(built, name))).length, 0)).toBeLessThanOrEqual(40_000);
});

test("a submission stays within the server's limits, has one leader, section and burst, and is fixed once tried", () => {
  expect(firstSubmission(taps(250))).toHaveLength(100);
  expect(Buffer.byteLength(JSON.stringify({ updates: firstSubmission(taps(100, {}, "🦉".repeat(200))) }))).toBeLessThan(64 * 1024);
  const tried = { tries: 1, firstTry: { at: 0 } };
  expect(firstSubmission([...taps(2), ...[{ userId: 2 }, { sectionId: 9002 }, { burst: "b" }, tried].flatMap((other) => taps(1, other))])).toHaveLength(2);
  expect(firstSubmission([...taps(1, tried), ...taps(2)])).toHaveLength(1);
});
