// The leaders and the groups who may sign in.
import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { count } from "../data/words.ts";
import { Button, Confirm, useAction } from "../ui/action.tsx";
import { Icon, Problem, Sheet } from "../ui/parts.tsx";
import { change, type Group, type Leader, type Server } from "./server-api.ts";

function standing({ removed, caretaker, needsLogin, sections }: Leader): string {
  if (removed) return "Removed, and cannot sign in.";
  return [sections.length > 0 ? `${sections.join(", ")}.` : "Not seen lately.", caretaker && "Looks after the server.", needsLogin && "Must sign in again."].filter(Boolean).join(" ");
}

function removalQuestion({ name, links }: Leader): string {
  const lost = links > 0 ? ` They made ${count(links, "link")} for parents, which will stop working. To keep a link, first tap “Take it over” in Settings.` : "";
  return `${name} will be signed out and kept out, and their helpers' passes will end. Points still on their phone will not be sent. The history stays.${lost}`;
}

function LeaderSheet({ leader, ownId, onClose }: { leader: Leader; ownId: number; onClose: () => void }): VNode {
  const action = useAction();
  const { userId, name } = leader;
  const own = userId === ownId;
  const seenLately = leader.sections.length > 0;
  const act = (done: string, work: () => Promise<void>): void => action.run(() => work().then(onClose), done);
  const add = (): Promise<void> => change("PUT", `caretakers/${userId}`);
  const drop = (id: number): Promise<void> => change("DELETE", `caretakers/${id}`);
  return (
    <Sheet title={name} onClose={onClose} onSubmit={onClose}>
      <p>{standing(leader)}</p>
      {leader.removed && (
        <Button action={action} onClick={() => act(`${name} can sign in again.`, () => change("PUT", `leaders/${userId}`))}>
          Let them back in
        </Button>
      )}
      {!leader.removed && !leader.caretaker && (
        <Button action={action} onClick={() => act(`${name} now looks after the server too.`, add)}>
          Let them look after the server too
        </Button>
      )}
      {!leader.removed && !own && !seenLately && <small>You can hand over to them once they have signed in again.</small>}
      {!leader.removed && !own && seenLately && (
        <Confirm
          action={action}
          text="Hand over to them"
          question={`${name} will look after the server, and you no longer will. If you filled in Contact, that is cleared.`}
          onConfirm={() => act(`${name} now looks after the server.`, () => add().then(() => drop(ownId)))}
        />
      )}
      {leader.caretaker && (
        <Confirm
          action={action}
          text={own ? "Step down" : "Stop them looking after the server"}
          question={own ? "You will no longer see this page, and can still award points." : `${name} will no longer look after the server, and can still award points.`}
          onConfirm={() => act(own ? "You no longer look after the server." : `${name} no longer looks after the server.`, () => drop(userId))}
        />
      )}
      {!leader.removed && !own && (
        <Confirm action={action} text="Remove this leader" question={removalQuestion(leader)} onConfirm={() => act(`${name} has been removed.`, () => change("DELETE", `leaders/${userId}`))} />
      )}
      <Problem text={action.error} />
    </Sheet>
  );
}

export function Leaders({ leaders, ownId }: { leaders: Leader[]; ownId: number }): VNode {
  const [openId, setOpenId] = useState<number>();
  const open = leaders.find(({ userId }) => userId === openId);
  return (
    <section class="card">
      <div>
        <h2>Leaders</h2>
        <small>A leader is listed once they have signed in. Tap a name to let them look after the server, or to remove them.</small>
      </div>
      {leaders.map((leader) => (
        <button key={leader.userId} class="person line" aria-haspopup="dialog" onClick={() => setOpenId(leader.userId)}>
          <span>
            {leader.name}
            {leader.userId === ownId && " (you)"} <small>{standing(leader)}</small>
          </span>
          <Icon name="more" />
        </button>
      ))}
      {open && <LeaderSheet leader={open} ownId={ownId} onClose={() => setOpenId(undefined)} />}
    </section>
  );
}

function GroupRow({ group: { id, name, removed }, removable }: { group: Group; removable: boolean }): VNode {
  const action = useAction();
  return (
    <div class="stack" role="group" aria-label={name}>
      <p>
        <b>{name}</b>
        {removed && <small>Removed. Its leaders cannot sign in.</small>}
      </p>
      {removed && (
        <Button action={action} onClick={() => action.run(() => change("PUT", `groups/${id}`), `${name} can sign in again.`)}>
          Let it back in
        </Button>
      )}
      {!removed && removable && (
        <Confirm
          action={action}
          text="Remove this group"
          question="Its leaders will be kept out, and its boards, passes and links will stop. Its history is kept, and you can let it back in."
          onConfirm={() => action.run(() => change("DELETE", `groups/${id}`), `${name} has been removed.`)}
        />
      )}
      <Problem text={action.error} />
    </div>
  );
}

export function Groups({ server: { groups, groupsConfigured } }: { server: Server }): VNode {
  const removable = !groupsConfigured && groups.filter(({ removed }) => !removed).length > 1;
  return (
    <section class="card">
      <div>
        <h2>Groups that may sign in</h2>
        <small>{groupsConfigured ? "To change these, edit the setting OSM_ALLOWED_GROUPS on the server's computer." : "The leaders of any other group are turned away."}</small>
      </div>
      {groups.length === 0 && <p>Anyone with an OSM login may sign in.</p>}
      {groups.map((group) => (
        <GroupRow key={group.id} group={group} removable={removable} />
      ))}
    </section>
  );
}
