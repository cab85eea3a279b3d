import { Fragment, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { asLeader, exportHistory } from "../actions.ts";
import { gameSection, request, sectionPath } from "../api.ts";
import { isCounted, nameOf, reasonOf, whenMade } from "../awards.ts";
import { ageOf } from "../data/age.ts";
import type { Account, Change } from "../data/db.ts";
import { merge } from "../data/pack.ts";
import { changeId, changesOf, targetOf, undoAward, undoChange } from "../data/undo.ts";
import { rowsOf, type Row } from "../rows.ts";
import { unsent, type ScreenProps, type State } from "../state.ts";
import { sender } from "../sync.ts";
import type { Award, AwardPage } from "../types.ts";
import { clock, day, figure, listChanges, moment, nextTry, signed } from "../words.ts";
import { Button, useAction } from "./action.tsx";
import { Chart } from "./chart.tsx";
import { Questions } from "./check.tsx";
import { useRemote } from "./hooks.ts";
import { Empty, explain, Icon, Missing, Problem, type IconName } from "./parts.tsx";

/** A line of the history, whether its award is on the phone or on the server. */
export interface Item extends Change {
  id: string;
  at: number;
  who: string;
  icon: IconName;
  where: string;
  undone?: boolean;
  /** Stores the undo, if the award can have one. */
  undo?: (account: Account) => Promise<void>;
}

function serverItem(award: Award, sectionId: number): Item {
  const { id, patrolId, points, note, before, after } = award;
  const totals = before !== null && after !== null ? ` · ${figure(before)} → ${figure(after)}` : "";
  const checked = award.resolvedBy ? ` · checked by ${award.resolvedBy}` : "";
  const waiting: [IconName, string] = ["server", `On the server. ${award.reason ? reasonOf(award) : ""}${nextTry(award.nextTryAt)}`];
  const places: Record<Award["status"], [IconName, string]> = {
    applied: ["done", `${sectionId === gameSection ? "Saved" : "In OSM"}${totals}${checked}`],
    pending: waiting,
    auth_revoked: waiting,
    conflict: ["warning", "Needs checking, above"],
    failed: ["warning", `Not in OSM. ${reasonOf(award)}`],
    discarded: ["close", award.reason === "undone" ? "Taken back before it reached OSM" : `Discarded${checked}`],
  };
  const [icon, where] = places[award.status];
  const undoneBy = award.undoneByName ? ` · undone by ${award.undoneByName}` : "";
  const change = { patrolId, patrolName: nameOf(award), points, note };
  const undo = award.undoable && isCounted(award) ? (account: Account) => undoAward(account, sectionId, id, change) : undefined;
  return { ...change, id, at: whenMade(award), who: award.userName, icon, where: where + undoneBy, undone: Boolean(award.undoneBy), undo };
}

/** Newest first. Taps that are still gathering have their Undo in the dock. */
export function phoneItems(s: State, sectionId: number): Item[] {
  const place = { who: s.account?.name ?? "", icon: "phone", where: "On this phone" } as const;
  const queued = unsent(s)
    .filter((entry) => entry.sectionId === sectionId)
    .flatMap((entry) =>
      changesOf(entry).map((change, i): Item => {
        const item = { ...change, ...place, id: changeId(entry, i), at: Date.now() - ageOf(entry.made ?? entry) };
        return entry.undo ? { ...item, note: `Undo of ${signed(-change.points)}` } : { ...item, undo: (account) => undoChange(account, entry, i) };
      }),
    );
  return [...queued, ...merge(s.taps.filter((tap) => tap.sectionId === sectionId)).map((tap) => ({ ...tap, ...place }))].reverse();
}

/** Puts a new first page in front of those already loaded, if they meet. */
function joinPages(first: AwardPage, loaded?: AwardPage): AwardPage {
  const seam = loaded?.awards.findIndex(({ id }) => id === first.awards[first.awards.length - 1]?.id) ?? -1;
  if (!loaded || seam < 0) return first;
  // The older pages are not read again, but an undo on the first page names its award. An undo that was discarded took nothing back.
  const undos = new Map(first.awards.filter(({ status }) => status !== "discarded").map(({ undoes, id }) => [undoes, id]));
  const discarded = (undoId?: string): boolean => first.awards.some(({ id, status }) => id === undoId && status === "discarded");
  const older = loaded.awards
    .slice(seam + 1)
    .map((award) => (discarded(award.undoneBy) ? { ...award, undoneBy: undos.get(award.id), undoneByName: undefined } : { ...award, undoneBy: award.undoneBy ?? undos.get(award.id) }));
  return { awards: [...first.awards, ...older], next: loaded.next };
}

function Line({ item, row, undone }: { item: Item; row?: Row; undone: boolean }): VNode {
  const action = useAction();
  const { undo } = item;
  return (
    <li class="award">
      <b class={`amount ${row?.colour ?? "white"}`}>{signed(item.points)}</b>
      <div>
        <b>{row?.name ?? item.patrolName}</b> {item.note}
        <small>{[clock(item.at), item.who].filter(Boolean).join(" · ")}</small>
        <small>
          <Icon name={item.icon} /> {item.where}
        </small>
        <Problem text={action.error} />
      </div>
      {undone && <small>Undone</small>}
      {!undone && row && undo && (
        <Button
          action={action}
          aria-label={`Undo ${signed(item.points)} ${row.name}`}
          onClick={() => action.run(() => asLeader(undo).then(() => void sender.run()), `Undone: ${listChanges([item])}`)}
        >
          Undo
        </Button>
      )}
    </li>
  );
}

/** `undoing` has the ids of the items whose undo has been asked for. */
export const Lines = ({ items, rows, undoing }: { items: Item[]; rows: Row[]; undoing: Set<string> }): VNode => (
  <ul>
    {items.map((item, i) => (
      <Fragment key={item.id}>
        {(i === 0 || day(items[i - 1]?.at ?? 0) !== day(item.at)) && <li class="day">{day(item.at)}</li>}
        <Line item={item} row={rows.find(({ id }) => id === item.patrolId)} undone={Boolean(item.undone) || undoing.has(item.id)} />
      </Fragment>
    ))}
  </ul>
);

export function History({ s, sectionId }: ScreenProps): VNode {
  const path = sectionPath(sectionId, "awards?limit=100");
  const { data, at, failure } = useRemote<AwardPage>(path, "awards", s.scoresTick);
  const [loaded, setLoaded] = useState<AwardPage>();
  const [older, exporting] = [useAction(), useAction()];
  const page = data && joinPages(data, loaded);
  const rows = rowsOf(s) ?? [];
  // The server lists awards in the order in which they reached it.
  const items = [...phoneItems(s, sectionId), ...(page?.awards ?? []).map((award) => serverItem(award, sectionId)).sort((a, b) => b.at - a.at)];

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
      <Questions s={s} sectionId={sectionId} />
      {failure && at && <Problem text={`${explain(failure)} This is the history at ${moment(at)}.`} />}
      {page && <Chart awards={page.awards} rows={rows} />}
      {items.length > 0 && (
        <section class="card">
          <div class="line">
            <h2>Awards</h2>
            <Button action={exporting} href={sectionPath(sectionId, "awards.csv")} onClick={() => exporting.run(() => exportHistory(sectionId))}>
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
      {!page && <Missing what="the history" failure={failure} />}
      {page && items.length === 0 && (
        <Empty icon="history" title="No awards yet">
          <p>Each award appears here, with who gave it, when and why.</p>
        </Empty>
      )}
    </>
  );
}
