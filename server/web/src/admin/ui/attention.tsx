// Conflicts and failures, which only a leader can settle.
import type { VNode } from "preact";
import { command } from "../actions.ts";
import { sectionPath } from "../api.ts";
import type { ScreenProps } from "../state.ts";
import { reader } from "../sync.ts";
import type { Award, AwardPage, Resolution } from "../types.ts";
import { count, figure, listChanges, moment, signed } from "../words.ts";
import { useAction } from "./action.tsx";
import { useRemote } from "./hooks.ts";
import { Problem } from "./parts.tsx";

export const nameOf = (award: Award): string => award.patrolName || `Patrol ${award.patrolId}`;

/** One failure, or the awards of one conflict, which take one answer. */
function Question({ first, awards }: { first: Award; awards: Award[] }): VNode {
  const action = useAction();
  const conflict = first.status === "conflict";
  const points = awards.reduce((sum, award) => sum + award.points, 0);
  const answers: [Resolution["action"], string][] = conflict
    ? [["counted", "Already counted"], ["retry", `Add ${signed(points)} again`]]
    : [["retry", "Try again"], ["discard", "Discard"]];
  const figures = Object.entries({ Before: first.before, "We sent": first.target, "OSM then had": first.seen }).filter(([, total]) => typeof total === "number");
  const answer = (choice: Resolution["action"]): void =>
    action.run(() => command<Award>(`/api/admin/awards/${first.id}/resolve`, { body: { action: choice, writeId: first.writeId }, expect: "status" }).finally(() => reader.run()));
  return (
    <section class="card warn">
      <h2>
        {listChanges([{ patrolName: nameOf(first), points }])}: {conflict ? "was it counted?" : "not in OSM"}
      </h2>
      <small>{awards.map((award) => [award.userName, moment(award.createdAt), award.note].filter(Boolean).join(" · ")).join("; ")}</small>
      <p>{first.message}</p>
      {conflict && figures.length > 0 && (
        <dl class="figures">
          {figures.map(([label, total]) => (
            <div key={label}>
              <dt>{label}</dt>
              <dd>{figure(Number(total))}</dd>
            </div>
          ))}
        </dl>
      )}
      <Problem text={action.error} />
      <div class="buttons">
        {answers.map(([choice, text]) => (
          <button key={choice} aria-disabled={action.busy} onClick={() => answer(choice)}>
            {text}
          </button>
        ))}
      </div>
    </section>
  );
}

export function Attention({ s, sectionId }: ScreenProps): VNode {
  const { data } = useRemote<AwardPage>(sectionPath(sectionId, "awards?status=conflict,failed&limit=500"), "awards", s.scoresTick);
  const questions = new Map<string, Award[]>();
  for (const award of data?.awards ?? []) {
    const key = award.writeId ?? award.id;
    questions.set(key, [...(questions.get(key) ?? []), award]);
  }
  const elsewhere = data?.awards.length === 0 ? (s.account?.needsAttention ?? 0) : 0;
  return (
    <>
      {[...questions].map(([key, awards]) => awards[0] && <Question key={key} first={awards[0]} awards={awards} />)}
      {elsewhere > 0 && <p class="card warn">Your other sections have {count(elsewhere, "award")} to check. Choose a section at the top.</p>}
    </>
  );
}
