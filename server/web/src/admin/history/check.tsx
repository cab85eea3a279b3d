// Conflicts and failures, which only a leader can settle.
import { Fragment, type VNode } from "preact";
import { useEffect } from "preact/hooks";
import { command } from "../data/actions.ts";
import { Failure, sectionPath } from "../data/api.ts";
import { byQuestion, nameOf, questionKey, reasonOf, sumOf, titleOf, toCheck, wentBack, whenMade } from "../data/awards.ts";
import { notify, sectionName, state, toast, type ScreenProps, type State } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Award, Resolution } from "../data/types.ts";
import { count, figure, moment, signed } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { Empty, explain, Missing, Problem } from "../ui/parts.tsx";

type Answer = [choice: Resolution["action"], button: string, done: string];

function answersTo(award: Award, points: number): Answer[] {
  if (wentBack(award)) {
    return [
      ["retry", points > 0 ? `Put ${points} back` : `Take ${-points} off`, `${nameOf(award)} ${signed(points)} is on its way to OSM.`],
      ["counted", "Leave it", "OSM's total stays as it is."],
    ];
  }
  if (award.status === "conflict") {
    return [
      ["counted", "Already counted", "Marked as already counted."],
      ["retry", `Add ${signed(points)} again`, `${nameOf(award)} ${signed(points)} is on its way to OSM.`],
    ];
  }
  return [
    ["retry", "Try again", "Trying again."],
    ["discard", "Discard", "Discarded."],
  ];
}

function figuresOf(award: Award): [string, number][] {
  const figures = wentBack(award) ? { "It should be": award.before, "OSM has": award.seen } : { Before: award.before, "We sent": award.target, "OSM then had": award.seen };
  return award.status === "conflict" ? Object.entries(figures).filter((pair): pair is [string, number] => typeof pair[1] === "number") : [];
}

/** Says how to find the answer, which only the person who edited the total in OSM can know. */
const hintFor = ({ reason, before, target }: Award): string | false =>
  reason === "edited_in_osm" && typeof before === "number" && typeof target === "number" && `Ask whoever changed it. If they started from ${figure(target)}, the points were counted. If from ${figure(before)}, they were not.`;

/** The questions that this tab has answered, which need no word when they go. */
const answeredHere = new Set<string>();

/** The awards that take one answer. */
function Question({ first, awards }: { first: Award; awards: Award[] }): VNode {
  const action = useAction();
  const [key, title, figures, hint] = [questionKey(first), titleOf(first, awards), figuresOf(first), hintFor(first)];
  useEffect(() => {
    const askedOf = state.account?.userId;
    return () => {
      const settled = state.account?.userId === askedOf && !toCheck(state).some((award) => questionKey(award) === key);
      if (settled && !answeredHere.has(key)) toast("Another leader has just answered that. History says who.");
    };
  }, [key]);

  async function answer([choice, , done]: Answer): Promise<string | undefined> {
    answeredHere.add(key);
    try {
      await command<Award>(`/api/admin/awards/${first.id}/resolve`, { body: { action: choice, writeId: first.writeId, reason: first.reason }, expect: "status" });
    } catch (error) {
      if (!(error instanceof Failure) || error.code !== "already_resolved") throw error;
      // The card is about to go, and would take the message with it.
      notify(`${nameOf(first)} ${signed(sumOf(awards))}: your answer was not used. ${error.message}`);
      return reader.run().then(() => undefined);
    }
    await reader.run();
    return done;
  }

  return (
    <section class="card warn">
      <h2>{title}</h2>
      {!wentBack(first) && <small>{[...new Set(awards.map((award) => [award.userName, moment(whenMade(award)), award.note].filter(Boolean).join(" · ")))].join("; ")}</small>}
      <p>{reasonOf(first)}</p>
      {figures.length > 0 && (
        <dl class="figures">
          {figures.map(([label, total]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{figure(total)}</dd>
            </div>
          ))}
        </dl>
      )}
      {hint && <small>{hint}</small>}
      <div class="buttons">
        {answersTo(first, sumOf(awards)).map((choice) => (
          <Button key={choice[0]} action={action} onClick={() => action.run(() => answer(choice))}>
            {choice[1]}
          </Button>
        ))}
      </div>
      <Problem text={action.error} />
    </section>
  );
}

function TryAll({ sectionId, failed }: { sectionId: number; failed: Award[] }): VNode {
  const action = useAction();
  async function tryAll(): Promise<void> {
    for (const award of failed) answeredHere.add(questionKey(award));
    await command<{ count: number }>(sectionPath(sectionId, "retry-failed"), { expect: "count" });
    await reader.run();
  }
  return (
    <section class="card warn">
      <h2>{failed.length} awards are not in OSM</h2>
      <Button action={action} class="primary" onClick={() => action.run(tryAll, `Trying ${failed.length} awards again.`)}>
        Try all again
      </Button>
      <Problem text={action.error} />
    </section>
  );
}

export function Questions({ s, sectionId }: ScreenProps): VNode {
  const awards = toCheck(s, sectionId);
  // To try an undo that may take points off twice is to agree to that, so each needs an answer of its own.
  const failed = awards.filter(({ status, reason }) => status === "failed" && reason !== "below_zero");
  return (
    <>
      {byQuestion(failed).length > 1 && <TryAll sectionId={sectionId} failed={failed} />}
      {byQuestion(awards).map(({ first, awards }) => (
        <Question key={questionKey(first)} first={first} awards={awards} />
      ))}
    </>
  );
}

/** The questions of all the leader's sections. */
export function Check({ s }: { s: State }): VNode {
  const { needsAttention = 0, questions = [] } = s.account ?? {};
  if (needsAttention === 0) {
    return (
      <Empty icon="done" title="Nothing to check">
        <a class="button primary" href="#/points">
          Back to awarding
        </a>
      </Empty>
    );
  }
  if (questions.length === 0) return <Missing what={`the ${count(needsAttention, "award")} to check`} failure={s.linkFailure} />;
  return (
    <>
      <Problem text={s.linkFailure && `${explain(s.linkFailure)} You can answer once the app is back in touch.`} />
      {questions.map(({ sectionId }) => (
        <Fragment key={sectionId}>
          <h2>{sectionName(s, sectionId)}</h2>
          <Questions s={s} sectionId={sectionId} />
        </Fragment>
      ))}
    </>
  );
}
