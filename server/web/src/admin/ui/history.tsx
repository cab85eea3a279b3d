import { Fragment, type VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { award } from "../actions.ts";
import { gameSection, request, sectionPath } from "../api.ts";
import type { Change, Entry } from "../data/db.ts";
import { onPhone, rowsOf, type Row } from "../rows.ts";
import type { ScreenProps } from "../state.ts";
import type { Award, AwardPage } from "../types.ts";
import { isUndo, opposite, undone } from "../undo.ts";
import { clock, day, figure, moment, nextTry, signed } from "../words.ts";
import { Attention, nameOf } from "./attention.tsx";
import { Chart } from "./chart.tsx";
import { useAction } from "./action.tsx";
import { useRemote } from "./hooks.ts";
import { Empty, explain, Icon, Missing, Problem, type IconName } from "./parts.tsx";

interface Item extends Change {
  key: string;
  at: number;
  who: string;
  icon: IconName;
  where: string;
  /** Whether its points are in the total shown. */
  counts: boolean;
}

function toItem(award: Award, sectionId: number): Item {
  const { id, patrolId, points, note, before, after, message = "" } = award;
  const totals = before !== null && after !== null ? ` · ${figure(before)} → ${figure(after)}` : "";
  const checked = award.resolvedBy ? ` · checked by ${award.resolvedBy}` : "";
  const waiting: [IconName, string] = ["server", `On the server. ${award.reason ? message : ""}${nextTry(award.nextTryAt)}`];
  const places: Record<Award["status"], [IconName, string]> = {
    applied: ["done", `${sectionId === gameSection ? "Saved" : "In OSM"}${totals}${checked}`],
    pending: waiting,
    auth_revoked: waiting,
    conflict: ["warning", "Needs checking, above"],
    failed: ["warning", `Not in OSM. ${message}`],
    discarded: ["close", `Discarded${checked}`],
  };
  const [icon, where] = places[award.status];
  const counts = icon === "done" || icon === "server";
  return { key: id, patrolId, patrolName: nameOf(award), points, note, at: Date.parse(award.createdAt), who: award.userName, icon, where, counts };
}

/** Puts a new first page in front of those already loaded, if they meet. */
function joinPages(first: AwardPage, loaded?: AwardPage): AwardPage {
  const seam = loaded?.awards.findIndex(({ id }) => id === first.awards.at(-1)?.id) ?? -1;
  return loaded && seam >= 0 ? { awards: [...first.awards, ...loaded.awards.slice(seam + 1)], next: loaded.next } : first;
}

function Line({ item, row, reversed }: { item: Item; row?: Row; reversed: boolean }): VNode {
  // A double tap is quicker than the list.
  const [pressedAt, setPressedAt] = useState(-Infinity);
  function undo(): void {
    if (performance.now() - pressedAt > 1000) award([opposite(item)]);
    setPressedAt(performance.now());
  }
  return (
    <li class="award">
      <b class={`amount ${row?.colour ?? "white"}`}>{signed(item.points)}</b>
      <p>
        <b>{row?.name ?? item.patrolName}</b> {item.note}
        <small>
          {clock(item.at)} · {item.who}
        </small>
        <small>
          <Icon name={item.icon} /> {item.where}
        </small>
      </p>
      {reversed && <small>Undone</small>}
      {!reversed && row && item.counts && !isUndo(item) && (
        <button aria-label={`Undo ${signed(item.points)} ${row.name}`} onClick={undo}>
          Undo
        </button>
      )}
    </li>
  );
}

export function History({ s, sectionId }: ScreenProps): VNode {
  const path = sectionPath(sectionId, "awards?limit=100");
  const { data, at, failure } = useRemote<AwardPage>(path, "awards", s.scoresTick);
  const [loaded, setLoaded] = useState<AwardPage>();
  const older = useAction();
  const page = data && joinPages(data, loaded);
  const rows = rowsOf(s) ?? [];
  const who = s.account?.name ?? "";
  const items = [
    ...onPhone(s, sectionId).map((change, i): Item => ({ ...change, key: `${change.at} ${i}`, who, icon: "phone", where: "On this phone", counts: true })).reverse(),
    ...(page?.awards ?? []).map((a) => toItem(a, sectionId)),
  ];
  // An undo leaves the phone before the list has it, and must not be offered again meanwhile.
  const sinceList = useMemo(() => ({ data, entries: new Map<string, Entry>() }), [data]).entries;
  for (const entry of s.entries) if (entry.sectionId === sectionId) sinceList.set(entry.key, entry);
  const accepted = [...sinceList.values()].filter(({ key, refusal }) => !refusal && !s.entries.some((entry) => entry.key === key));
  const reversed = undone([...accepted.flatMap(({ changes, at }) => changes.map((change) => ({ ...change, at }))), ...items.filter((item) => item.counts)]);

  async function loadOlder({ awards, next }: AwardPage): Promise<void> {
    const more = await request<AwardPage>(`${path}&cursor=${encodeURIComponent(next ?? "")}`, { expect: "awards" });
    setLoaded({ awards: [...awards, ...more.awards], next: more.next });
  }

  return (
    <>
      {sectionId !== gameSection && <Attention s={s} sectionId={sectionId} />}
      {failure && at && <Problem text={`${explain(failure)} This is the history at ${moment(at)}.`} />}
      {page && <Chart awards={page.awards} rows={rows} />}
      {items.length > 0 && (
        <section class="card">
          <div class="line">
            <h2>Awards</h2>
            <a class="button" href={sectionPath(sectionId, "awards.csv")} download>
              Export CSV
            </a>
          </div>
          <ul>
            {items.map((item, i) => (
              <Fragment key={item.key}>
                {(i === 0 || day(items[i - 1]?.at ?? 0) !== day(item.at)) && <li class="day">{day(item.at)}</li>}
                <Line item={item} row={rows.find(({ id }) => id === item.patrolId)} reversed={reversed.has(item)} />
              </Fragment>
            ))}
          </ul>
          <Problem text={older.error} />
          {page?.next && <button onClick={() => older.run(() => loadOlder(page))}>Show older awards</button>}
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
