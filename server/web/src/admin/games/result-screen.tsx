// The end of a game: which patrol each team played for, and what each patrol gets.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { chooseSection, report } from "../data/actions.ts";
import { gameSection } from "../data/game.ts";
import type { Change, Game } from "../data/store/db.ts";
import type { Row } from "../data/rows.ts";
import { sectionName, type ScreenProps } from "../data/state.ts";
import { figure, moment, signed } from "../data/words.ts";
import { readAmount, typed } from "../points/amount.ts";
import { useForm } from "../points/draft.tsx";
import { InspectionSheet, type Inspection } from "../points/inspection.tsx";
import { Empty, Field } from "../ui/parts.tsx";
import { patrolOf, shares, type Share } from "./result.ts";
import { keepGame, likelySection, patrolsIn, SectionField } from "./section.tsx";

interface SheetProps extends ScreenProps {
  result: Share[];
  onAward: () => void;
  onClose: () => void;
}

function ResultSheet({ s, sectionId, result, onAward, onClose }: SheetProps): VNode {
  const amounts = Object.fromEntries(result.map(({ patrol, points }) => [patrol.id, typed(points)]));
  // What was typed over one result is of no use for another, so the result names the form.
  const form = useForm<Inspection>(sectionId, `game ${JSON.stringify(amounts)}`, { amounts, note: "Game" });
  function award(changes: Change[]): void {
    chooseSection(sectionId);
    form.award(changes);
    onAward();
    location.hash = "/points";
  }
  return <InspectionSheet title={`Points for ${sectionName(s, sectionId)}`} rows={patrolsIn(s, sectionId)} form={{ ...form, award }} onClose={onClose} />;
}

function readPlaces(text: string): ReturnType<typeof readAmount> {
  const read = readAmount({ text, takeAway: false });
  return read.points < 0 ? { points: 0, problem: "Points cannot be below 0 here." } : read;
}

const PlacesField = ({ label, text, onChange }: { label: string; text: string; onChange: (text: string) => void }): VNode => (
  <Field label={label} problem={readPlaces(text).problem}>
    {(marks) => <input {...marks} inputMode="numeric" autocomplete="off" value={text} onFocus={(event) => event.currentTarget.select()} onInput={(event) => onChange(event.currentTarget.value)} />}
  </Field>
);

function Result({ s, teams }: { s: ScreenProps["s"]; teams: Row[] }): VNode {
  const [game, setGame] = useState({ ...s.account?.game, sectionId: likelySection(s, teams) });
  const [open, setOpen] = useState(false);
  function choose(change: Game): void {
    setGame({ ...game, ...change });
    keepGame(s, change).catch(report);
  }

  const { sectionId, playsFor, given } = game;
  const patrols = patrolsIn(s, sectionId);
  const sides = teams.map((team) => ({ ...team, patrol: patrolOf(team, patrols, playsFor) }));
  const { byScore = false, first = String(patrols.length), step = "1" } = game;
  const [top, drop] = [readPlaces(first), readPlaces(step)];
  const result = shares(sides, byScore ? undefined : { first: top.points, step: drop.points });
  const ready = result.length > 0 && (byScore || !(top.problem ?? drop.problem));
  const scores = JSON.stringify(teams.filter(({ total }) => total !== 0).map(({ id, total }) => `${id} ${total}`).sort());
  const spare = sides.filter(({ patrol }) => !patrol).map(({ name }) => name);
  return (
    <>
      {given?.scores === scores && <p class="card warn">You gave points for these scores at {moment(given.at)}. Unless you undid that, giving them again counts the game twice.</p>}
      <section class="card">
        <h2>The game&apos;s result</h2>
        <SectionField s={s} value={sectionId} onChange={(sectionId) => choose({ sectionId })} />
        <div class="buttons">
          <button aria-pressed={!byScore} onClick={() => choose({ byScore: false })}>
            By place
          </button>
          <button aria-pressed={byScore} onClick={() => choose({ byScore: true })}>
            By score
          </button>
        </div>
        {!byScore && (
          <div class="fields">
            <PlacesField label="The winner gets" text={first} onChange={(first) => choose({ first })} />
            <PlacesField label="Gap between places" text={step} onChange={(step) => choose({ step })} />
          </div>
        )}
        <ol class="places" aria-label="Result">
          {result.map(({ patrol, score, place, points }) => (
            <li key={patrol.id} class="line">
              <span>
                {place}. {patrol.name}, with {figure(score)}
              </span>
              <b>{points === 0 ? "0" : signed(points)}</b>
            </li>
          ))}
        </ol>
        {spare.length > 0 && <small>Left out, unless you choose a patrol below: {spare.join(", ")}.</small>}
        {s.linkFailure && <small>These are the scores that this phone has. Any points that a helper has just given may be missing.</small>}
        <button class="primary" disabled={!ready} onClick={() => setOpen(true)}>
          Fill in the form…
        </button>
      </section>
      <section class="card">
        <h2>Who played for whom</h2>
        {sides.map(({ id, name, total, patrol }) => (
          <label key={id}>
            {name} ({figure(total)})
            <select value={patrol?.id ?? ""} onChange={(event) => choose({ playsFor: { ...playsFor, [id]: event.currentTarget.value } })}>
              <option value="">No patrol</option>
              {patrols.map(({ id, name }) => (
                <option key={id} value={id}>
                  {name}
                </option>
              ))}
            </select>
          </label>
        ))}
      </section>
      {open && <ResultSheet s={s} sectionId={sectionId} result={result} onAward={() => choose({ given: { at: Date.now(), scores } })} onClose={() => setOpen(false)} />}
    </>
  );
}

export function GameResult({ s }: ScreenProps): VNode {
  const teams = patrolsIn(s, gameSection);
  return teams.length > 0 && s.account?.sections?.length ? <Result s={s} teams={teams} /> : <Empty icon="points" title="There is no game to give points for" />;
}
