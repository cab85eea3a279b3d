import type { VNode } from "preact";
import { useEffect, useMemo, useState } from "preact/hooks";
import { asFailure, request } from "../data/api.ts";
import { gameSection } from "../data/game.ts";
import { isCounted, nameOf, reasonOf, whenMade } from "../data/awards.ts";
import type { Account } from "../data/store/db.ts";
import { forgetBlankedReasons } from "../data/store/reasons.ts";
import { targetOf, undoAward } from "../data/store/undo.ts";
import { blankNote, exportHistory, exportPath, givenWith, historyPath, withoutNotes, type Period } from "./history-api.ts";
import { rowsOf } from "../data/rows.ts";
import { sectionRefusal, state, unsent, type ScreenProps } from "../data/state.ts";
import type { Award, AwardPage } from "../data/types.ts";
import { isoDay, moment, nextTry } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Chart } from "./chart.tsx";
import { Questions } from "./check.tsx";
import { useRemote } from "../ui/hooks.ts";
import { Lines, phoneItems, type Item } from "./lines.tsx";
import { Empty, explain, Missing, Problem, type IconName } from "../ui/parts.tsx";
import { PeriodPicker, useChoice } from "./period.tsx";

function serverItem(award: Award, sectionId: number): Item {
  const { id, patrolId, points, note, before, after } = award;
  const totals: Item["totals"] = award.status === "applied" && before !== null && after !== null ? [before, after] : undefined;
  const checked = award.resolvedBy && ["applied", "discarded"].includes(award.status) && award.reason !== "undone" && `checked by ${award.resolvedBy}`;
  const waiting: [IconName, string] = ["server", `On the server. ${award.reason ? reasonOf(award) : ""}${nextTry(award.nextTryAt)}`];
  const places: Record<Award["status"], [IconName, string]> = {
    applied: ["done", award.seenInOsm ? "Noticed at this time" : sectionId === gameSection ? "Saved" : "In OSM"],
    pending: waiting,
    auth_revoked: waiting,
    conflict: ["warning", "Answer the question at the top of this page"],
    failed: ["warning", `Not in OSM. ${reasonOf(award)}`],
    discarded: ["close", award.reason === "undone" ? "Taken back before it reached OSM" : "Discarded"],
  };
  const [icon, where] = places[award.status];
  const more = [checked, award.undoneByName && `undone by ${award.undoneByName}`].filter(Boolean).join(" · ");
  const change = { patrolId, patrolName: nameOf(award), points, note, burst: award.burst };
  const undo = award.undoable && isCounted(award) ? (account: Account, belowZero: boolean) => undoAward(account, sectionId, id, change, belowZero) : undefined;
  return { ...change, id, at: whenMade(award), who: award.userName, icon, where, totals, more, undoes: Boolean(award.undoes), undone: Boolean(award.undoneBy), undo };
}

const hasLeadersNote = ({ note, undoes, correction, reset, seenInOsm }: Award): boolean => note !== "" && ![undoes, correction, reset, seenInOsm].some(Boolean);

/** Puts a new first page in front of those already loaded, if they meet. */
function joinPages(first: AwardPage, loaded?: AwardPage): AwardPage {
  const seam = loaded?.awards.findIndex(({ id }) => id === first.awards[first.awards.length - 1]?.id) ?? -1;
  if (!loaded || seam < 0) return first;
  // The older pages are not read again, but the first page tells of a reset, and an undo there names its award. An undo that was discarded took nothing back.
  const undos = new Map(first.awards.filter(({ status }) => status !== "discarded").map(({ undoes, id }) => [undoes, id]));
  const discarded = (undoId?: string): boolean => first.awards.some(({ id, status }) => id === undoId && status === "discarded");
  const reset = first.awards.some((award) => award.reset);
  const older = loaded.awards
    .slice(seam + 1)
    .map((award) => (reset ? { ...award, undoable: false } : award))
    .map((award) => (discarded(award.undoneBy) ? { ...award, undoneBy: undos.get(award.id), undoneByName: undefined } : { ...award, undoneBy: award.undoneBy ?? undos.get(award.id) }));
  return { awards: [...first.awards, ...older], next: loaded.next };
}

function Awards({ s, sectionId, period }: ScreenProps & { period: Period }): VNode {
  const path = historyPath(sectionId, period);
  const { data, at, failure } = useRemote<AwardPage>(path, "awards", s.scoresTick, !period.query);
  const [loaded, setLoaded] = useState<AwardPage>();
  const [blanked, setBlanked] = useState<string[]>([]);
  const [older, exporting] = [useAction(), useAction()];
  const page = data && joinPages(data, loaded);
  const awards = withoutNotes(page?.awards ?? [], blanked);
  const rows = rowsOf(s) ?? [];
  // A leader whom OSM refuses the section is given only their own unsynced awards.
  const refusal = sectionRefusal(s);
  const over = period.lastDay !== undefined && period.lastDay < isoDay(Date.now());

  useEffect(() => {
    if (state.account) forgetBlankedReasons(state.account, [...(data?.awards ?? []), ...(loaded?.awards ?? [])]).catch(asFailure);
  }, [data, loaded]);

  const blank = (award: Award) => async (): Promise<void> => {
    // The award that was tapped goes last, so that its sheet is still there to report a failure.
    for (const each of [...givenWith(award, awards).filter((other) => other !== award && hasLeadersNote(other)), award]) {
      await blankNote(sectionId, each);
      setBlanked((ids) => [...ids, each.id]);
    }
  };
  // The server lists awards in the order in which they reached it.
  const onServer = awards.map((award) => ({ ...serverItem(award, sectionId), blank: hasLeadersNote(award) ? blank(award) : undefined })).sort((a, b) => b.at - a.at);
  const items = [...(over ? [] : phoneItems(s, sectionId)), ...onServer];

  // An undo leaves the phone before the list shows it, so it is remembered until the next list.
  const undoing = useMemo(() => ({ data, targets: new Set<string>() }), [data]).targets;
  for (const { undo, refusal } of s.entries) if (undo && refusal) undoing.delete(targetOf(undo));
  for (const { undo } of unsent(s)) if (undo) undoing.add(targetOf(undo));

  async function loadOlder({ awards, next }: AwardPage): Promise<void> {
    const more = await request<AwardPage>(`${path}&cursor=${encodeURIComponent(next ?? "")}`, { expect: "awards" });
    setLoaded({ awards: [...awards, ...more.awards], next: more.next });
  }

  return (
    <>
      <Problem text={failure && at ? `${explain(failure)} This is the history as it was at ${moment(at)}.` : undefined} />
      {page && <Chart s={s} sectionId={sectionId} period={period} page={page} />}
      {items.length > 0 && (
        <section class="card">
          <div class="line">
            <h2>Awards</h2>
            <Button action={exporting} href={exportPath(sectionId, period)} onClick={() => exporting.run(() => exportHistory(sectionId, period))}>
              Export CSV
            </Button>
          </div>
          <Problem text={exporting.error && `Nothing was exported. ${exporting.error}`} />
          <Lines items={items} rows={rows} undoing={undoing} />
          {page?.next && (
            <Button action={older} onClick={() => older.run(() => loadOlder(page))}>
              Show older awards
            </Button>
          )}
          <Problem text={older.error} />
        </section>
      )}
      {(!page || refusal) && <Missing what="the history" failure={refusal ?? failure} />}
      {page && !refusal && items.length === 0 && (
        <Empty icon="history" title={period.query ? "No awards in that time" : "No awards yet"}>
          <p>Each award appears here, with who gave it, when and why.</p>
        </Empty>
      )}
    </>
  );
}

export function History({ s, sectionId }: ScreenProps): VNode {
  const [choice, choose] = useChoice(s, sectionId);
  const { period } = choice;
  return (
    <>
      <Questions s={s} sectionId={sectionId} />
      <PeriodPicker sectionId={sectionId} choice={choice} onChange={choose} />
      <Awards key={period.query ?? ""} s={s} sectionId={sectionId} period={period} />
    </>
  );
}
