// The page of the leaders who look after the server. Nothing of it is kept on the phone.
import type { VNode } from "preact";
import { useEffect, useState } from "preact/hooks";
import type { ScreenProps, State } from "../data/state.ts";
import { date } from "../data/words.ts";
import { Button, useAction } from "../ui/action.tsx";
import { useRemote } from "../ui/hooks.ts";
import { Empty, Field, Missing, Problem } from "../ui/parts.tsx";
import { Health } from "./checks.tsx";
import { Groups, Leaders } from "./people.tsx";
import { change, downloadBackup, serverPath, type Server } from "./server-api.ts";
import "./server.css";

const whoLooksAfter = ({ account }: State): string =>
  account?.care?.contact ? `If something is wrong, contact: ${account.care.contact}` : "No leader looks after it yet. Whoever set it up can name one: the steps are in docs/group/looking-after.md, beside the installer.";

/** Stands in Settings for every leader. */
export const ServerCard = ({ s }: { s: State }): VNode => (
  <section class="card server">
    <div>
      <h2>This server</h2>
      <small>{whoLooksAfter(s)}</small>
    </div>
    {s.account?.care?.caretaker && (
      <a class="button" href="#/server">
        Look after the server
      </a>
    )}
  </section>
);

function Backup({ server: { canDownload, downloadedAt }, due }: { server: Server; due: boolean }): VNode {
  const action = useAction();
  return (
    <section class={due ? "card warn" : "card"}>
      <h2>{due ? "Time to download a backup" : "Backup"}</h2>
      {canDownload ? (
        <>
          <p>
            {downloadedAt ? `The last was downloaded on ${date(downloadedAt)}${due ? ", over a term ago" : ""}.` : "None has been downloaded yet."} If the server's computer dies, a backup brings back the history,
            standings and boards.
          </p>
          <small>The file has leaders' names and the reasons for awards, and no password or key. Keep it somewhere private, away from the server. To use it, run “install.sh --restore” and the file's name on a new computer.</small>
          <Button action={action} class="primary" onClick={() => action.run(downloadBackup)}>
            Download a backup
          </Button>
          <Problem text={action.error} />
        </>
      ) : (
        <p>This server keeps its data in Postgres. Whoever runs that database backs it up, with pg_dump.</p>
      )}
    </section>
  );
}

function Contact({ saved }: { saved: string }): VNode {
  const action = useAction({ fields: ["contact"] });
  const [typed, setTyped] = useState<string>();
  // Once what was typed is saved, the field follows the server again, since another caretaker may change it.
  useEffect(() => setTyped((text) => (text?.trim() === saved ? undefined : text)), [saved]);
  const save = (): Promise<void> => change("PUT", "contact", { contact: typed ?? saved });
  return (
    <form
      class="card"
      onSubmit={(event) => {
        event.preventDefault();
        action.run(save, "Saved.");
      }}
    >
      <div>
        <h2>Contact</h2>
        <small>Leaders are shown this when a problem needs you. So is anyone whose sign-in fails, who may be a stranger.</small>
      </div>
      <Field label="Your name, and a number or an email" problem={action.problemWith("contact")}>
        {(marks) => <input {...marks} autocomplete="off" value={typed ?? saved} onInput={(event) => setTyped(event.currentTarget.value)} />}
      </Field>
      <Button action={action}>Save the contact</Button>
      <Problem text={action.error} />
    </form>
  );
}

function Page({ s }: { s: State }): VNode {
  const { data, failure } = useRemote<Server>(serverPath, "leaders", s.boardsTick + s.scoresTick, false);
  if (!data) return <Missing what="this page" failure={failure} />;
  const due = Boolean(s.account?.care?.backupDue);
  // The reminder leads here, so its button comes first.
  const [first, second] = [<Health key="health" />, <Backup key="backup" server={data} due={due} />];
  return (
    <>
      <Problem text={failure && `This page may be out of date. ${failure.message}`} />
      {due ? [second, first] : [first, second]}
      <Contact saved={data.contact} />
      <Leaders leaders={data.leaders} ownId={s.account?.userId ?? 0} />
      <Groups server={data} />
    </>
  );
}

export const ServerScreen = ({ s }: ScreenProps): VNode =>
  s.account?.care?.caretaker ? (
    <Page s={s} />
  ) : (
    <Empty icon="server" title="You do not look after this server">
      <p>{whoLooksAfter(s)}</p>
    </Empty>
  );
