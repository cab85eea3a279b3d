import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { moment } from "../data/words.ts";
import { Confirm, useAction } from "../ui/action.tsx";
import { useRemote } from "../ui/hooks.ts";
import { explain, Icon, Problem } from "../ui/parts.tsx";
import { change, serverPath, type Checks, type Finding } from "./server-api.ts";

function Unblock({ onDone }: { onDone: () => void }): VNode {
  const action = useAction();
  return (
    <>
      <Confirm
        action={action}
        text="Start sending again"
        question="Has OSM's support said that the block is lifted? If not, sending could make the block permanent."
        onConfirm={() => action.run(() => change("POST", "unblock").then(onDone), "The server is sending points to OSM again.")}
      />
      <Problem text={action.error} />
    </>
  );
}

const Trouble = ({ finding, onMended }: { finding: Finding; onMended: () => void }): VNode => (
  <li class="trouble warn stack">
    <b class={finding.level === "fail" ? "problem" : ""}>{finding.summary}</b>
    <p>{finding.advice}</p>
    {finding.topic === "block" && <Unblock onDone={onMended} />}
    <details>
      <summary>Details</summary>
      <small>{finding.detail}</small>
    </details>
  </li>
);

/** What `patrolsync doctor` says. The checks read the whole database, so they are made only when asked for. */
export function Health(): VNode {
  const [asked, setAsked] = useState<{ times: number; over?: Checks }>({ times: 0 });
  const { data, at = 0, failure } = useRemote<Checks>(`${serverPath}/checks`, "findings", asked.times, false);
  const again = (): void => setAsked({ times: asked.times + 1, over: data });
  const checking = !failure && data === asked.over;
  const troubles = data?.findings.filter(({ level }) => level !== "ok") ?? [];
  return (
    <section class="card">
      <div>
        <h2>{!data ? "Checks" : troubles.length === 0 ? "All is well" : troubles.length === 1 ? "1 thing to look at" : `${troubles.length} things to look at`}</h2>
        <small role="status">{checking ? "Checking…" : data && `Checked ${moment(at)}.`}</small>
      </div>
      <Problem text={failure && explain(failure)} />
      {data && (
        <ul class="stack">
          {data.findings.map((finding) =>
            finding.level === "ok" ? (
              <li key={finding.summary} class="well">
                <Icon name="done" />
                {finding.summary}
              </li>
            ) : (
              <Trouble key={finding.summary} finding={finding} onMended={again} />
            ),
          )}
        </ul>
      )}
      <button aria-busy={checking && asked.times > 0} onClick={again}>
        Check again
      </button>
    </section>
  );
}
