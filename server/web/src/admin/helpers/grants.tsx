// A section's passes, with which helpers award points, and its links, with which anyone reads the scores.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { command } from "../data/actions.ts";
import { Failure, sectionPath, type Call } from "../data/api.ts";
import { maxPoints, randomId } from "../data/store/pack.ts";
import { rereadBoards, sectionName, waitingGrants, type ScreenProps, type State } from "../data/state.ts";
import { reader } from "../data/sync.ts";
import type { Link, Pass } from "../data/types.ts";
import { count, moment } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { HandOver } from "../ui/hand-over.tsx";
import { useRemote } from "../ui/hooks.ts";
import { Field, NameField, Problem, Sheet } from "../ui/parts.tsx";

const kinds = {
  passes: { noun: "pass", purpose: "Your pass to award points in", title: "Helpers' passes", about: "A helper with no OSM login can award points here, and nothing else." },
  links: { noun: "link", purpose: "The scores of", title: "Links for parents", about: "Anyone with a link can read these scores." },
};

type Kind = keyof typeof kinds;
type Props = ScreenProps & { kind: Kind };

const hourChoices = [1, 3, 6, 24, 72, 168, 336];

/** The server announces a change of these lists as it does one of the boards. A change whose reply was lost may have been made too. */
const send = <T,>(path: string, call: Call<T>): Promise<T> => command(path, call).finally(rereadBoards);

/** The keys of the requests for a pass or a link that have had no answer. Asking for the same again gets the one that was made. */
const unanswered = new Map<string, string>();

async function makeOnce(path: string, body: object): Promise<Link> {
  const wanted = path + JSON.stringify(body);
  const key = unanswered.get(wanted) ?? randomId();
  unanswered.set(wanted, key);
  const made = await send<Link>(path, { body, headers: { "X-Idempotency-Key": key }, expect: "url" });
  unanswered.delete(wanted);
  return made;
}

function QRCode({ rows }: { rows: string[] }): VNode {
  const squares = rows.flatMap((row, y) => Array.from(row, (square, x) => (square === "1" ? `M${x} ${y}h1v1h-1z` : "")));
  return (
    <svg class="qr" role="img" aria-label="QR code" viewBox={`0 0 ${rows.length} ${rows.length}`}>
      <path d={squares.join("")} />
    </svg>
  );
}

function NewGrant({ s, sectionId, kind, onClose }: Props & { onClose: () => void }): VNode {
  const action = useAction({ fields: ["name", "limit"] });
  const [name, setName] = useState(kind === "links" ? "Parents" : "");
  const [hours, setHours] = useState(3);
  const [limit, setLimit] = useState("50");
  const [made, setMade] = useState<Link>();
  const { noun } = kinds[kind];

  async function make(): Promise<void> {
    const most = Number(limit);
    if (!Number.isInteger(most) || most < 1 || most > maxPoints) throw new Failure("invalid_request", `Give a whole number from 1 to ${maxPoints}.`, 400, 0, "limit");
    setMade(await makeOnce(sectionPath(sectionId, kind), { name: name.trim(), ...(kind === "passes" && { hours, limit: most }) }));
  }

  if (made) {
    return (
      <Sheet title={`${made.name}: ${sectionName(s, sectionId)}`} onClose={onClose} onSubmit={onClose}>
        <QRCode rows={made.qr ?? []} />
        <HandOver value={made.url ?? ""} message={`${kinds[kind].purpose} ${sectionName(s, sectionId)}: ${made.url ?? ""}`} />
        <small>
          Have them scan this, or send them the address. {kind === "passes" && "It works on one phone. "}It cannot be shown again.
        </small>
        <button class="primary">Done</button>
      </Sheet>
    );
  }
  return (
    <Sheet title={`New ${noun}: ${sectionName(s, sectionId)}`} onClose={onClose} onSubmit={() => action.run(make)}>
      <NameField value={name} problem={action.problemWith("name")} onChange={setName} />
      {kind === "passes" && (
        <>
          <label>
            Lasts for
            <select value={hours} onChange={(event) => setHours(Number(event.currentTarget.value))}>
              {hourChoices.map((choice) => (
                <option key={choice} value={choice}>
                  {choice < 24 ? count(choice, "hour") : count(choice / 24, "day")}
                </option>
              ))}
            </select>
          </label>
          <Field label="Most points in one award" problem={action.problemWith("limit")}>
            {(marks) => <input {...marks} required inputMode="numeric" autocomplete="off" value={limit} onInput={(event) => setLimit(event.currentTarget.value)} />}
          </Field>
        </>
      )}
      <Problem text={action.error} />
      <Button action={action} class="primary">
        Make the {noun}
      </Button>
    </Sheet>
  );
}

/** `section` names its section, in a list that has several. */
function Grant({ grant, section }: { grant: Pass | Link; section?: string }): VNode {
  const action = useAction();
  const kind = "limit" in grant ? "passes" : "links";
  const { noun } = kinds[kind];
  const path = `/api/admin/${kind}/${grant.id}`;
  // The session counts those that wait.
  const change = (rest: string, call: Call<unknown> = {}): Promise<unknown> => send(path + rest, call).finally(() => grant.waiting && reader.run());
  const end = (): Promise<unknown> =>
    change("", { method: "DELETE" }).catch((error: unknown) => {
      // Another leader has ended it, or an earlier try whose reply was lost.
      if (!(error instanceof Failure) || error.code !== "not_found") throw error;
    });
  const question = kind === "passes" ? "Awards that are still on the helper's phone will not be sent." : "It will stop working for everyone who has it.";
  return (
    <div class="night stack" role="group" aria-label={grant.name}>
      <p>
        <b>{grant.name}</b>
        <small>
          {section && `A ${noun} for ${section}. `}
          {/* A pass that waits may have been taken up since the backup. */}
          {"limit" in grant && (grant.redeemed ? "In use. " : !grant.waiting && "Not used yet. ")}
          {"limit" in grant && `Up to ${count(grant.limit, "point")}, until ${moment(grant.expiresAt)}. `}
          Made {moment(grant.createdAt)}. It depends on {grant.madeBy}&apos;s OSM login.
        </small>
      </p>
      {grant.waiting && !section && <p class="note">On hold since the server was restored from a backup. Confirm it if it should still work, or else end it.</p>}
      {grant.waiting && (
        <Button action={action} class="primary" onClick={() => action.run(() => change("/confirm"), `The ${noun} works again.`)}>
          Confirm the {noun}
        </Button>
      )}
      {"yours" in grant && !grant.yours && !grant.waiting && (
        <Confirm
          action={action}
          text="Take it over"
          question={`It will use your login, and go on working if ${grant.madeBy} leaves. Its address stays the same, so all who have it can still read the scores.`}
          onConfirm={() => action.run(() => change("/take-over"), "The link now uses your login.")}
        />
      )}
      <Confirm action={action} text={`End the ${noun}`} question={question} onConfirm={() => action.run(end, `The ${noun} has ended.`)} />
      <Problem text={action.error} />
    </div>
  );
}

export const WaitingGrants = ({ s }: { s: State }): VNode => (
  <section class="card warn">
    <h2>Passes and links on hold</h2>
    <p>The server was restored from a backup, so it cannot tell whether any of these were ended since. Confirm each one that should still work, and end the rest.</p>
    {waitingGrants(s).map((grant) => (
      <Grant key={grant.id} grant={grant} section={sectionName(s, grant.sectionId)} />
    ))}
  </section>
);

function GrantList({ s, sectionId, kind }: Props): VNode {
  const { data, failure } = useRemote<Record<Kind, (Pass | Link)[]>>(sectionPath(sectionId, kind), kind, s.boardsTick + s.scoresTick);
  const [adding, setAdding] = useState(false);
  const { noun, title, about } = kinds[kind];
  return (
    <section class="card">
      <div>
        <h2>{title}</h2>
        <small>
          {about} {failure && "This list could not be read just now."}
        </small>
      </div>
      {data?.[kind].map((grant) => <Grant key={grant.id} grant={grant} />)}
      <button onClick={() => setAdding(true)}>Make a {noun}</button>
      {adding && <NewGrant s={s} sectionId={sectionId} kind={kind} onClose={() => setAdding(false)} />}
    </section>
  );
}

export const Grants = (props: ScreenProps): VNode => (
  <>
    <GrantList {...props} kind="passes" />
    <GrantList {...props} kind="links" />
  </>
);
