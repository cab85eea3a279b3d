import type { VNode } from "preact";
import { useEffect, useLayoutEffect, useRef, useState } from "preact/hooks";
import { chooseSection } from "../data/actions.ts";
import { onChange, passEnded, sectionsOf, state, type ScreenProps, type State } from "../data/state.ts";
import { Dock } from "./dock.tsx";
import { HelperPoints } from "../helpers/helper.tsx";
import { later } from "./later.tsx";
import { LeftBehind } from "../ui/left-behind.tsx";
import { Icon, Missing, Problem, SectionOptions } from "../ui/parts.tsx";
import { Points } from "../points/points.tsx";
import { SignInButton } from "../ui/sign-in.tsx";
import { Status } from "./status.tsx";

const PasteButton = later("PastePass");
const PastePass = ({ s }: { s: State }): VNode | null => (s.otherScreens === "loaded" ? <PasteButton s={s} sectionId={0} /> : null);

const leaderTabs = [
  { id: "points", title: "Points", Screen: Points },
  { id: "history", title: "History", Screen: later("History") },
  { id: "boards", title: "Boards", Screen: later("Boards") },
  { id: "settings", title: "Settings", Screen: later("SettingsScreen") },
] as const;
const leaderScreens = [
  ...leaderTabs,
  { id: "check", title: "Check", Screen: later("CheckScreen") },
  { id: "result", title: "The game's result", Screen: later("GameResult") },
  { id: "server", title: "Server", Screen: later("ServerScreen") },
  { id: "standings", title: "Standings", Screen: later("StandingsScreen") },
] as const;
const helperTabs = [
  { id: "points", title: "Points", Screen: (props: ScreenProps) => <HelperPoints {...props} rejoin={<PastePass s={props.s} />} /> },
  { id: "history", title: "History", Screen: later("HelperHistory") },
  { id: "settings", title: "Settings", Screen: later("HelperSettings") },
] as const;

const Join = later("Join");

function Welcome({ s }: { s: State }): VNode {
  const failure = s.storageFailure ?? s.linkFailure;
  return (
    <main class="welcome">
      <img src="/admin/icon.svg" alt="" width="88" height="88" />
      <h1>patrolsync</h1>
      <p>Award points to patrols in one tap, with or without signal. They reach Online Scout Manager by themselves.</p>
      {failure?.code === "on_hold" && <Problem text={failure.message} />}
      {failure?.status === 401 ? (
        <SignInButton text="Sign in with OSM" />
      ) : failure ? (
        <Problem text={failure.message} />
      ) : (
        <p>Connecting…</p>
      )}
      {failure?.status === 401 && <PastePass s={s} />}
      <Problem text={s.toast} />
      <LeftBehind s={s} />
    </main>
  );
}

export function App(): VNode | null {
  const [s, setShown] = useState(state);
  const [hash, setHash] = useState(location.hash);
  useLayoutEffect(() => {
    onChange(() => setShown(state));
    addEventListener("hashchange", () => setHash(location.hash));
  }, []);
  const [tabs, screens] = s.account?.pass ? [helperTabs, helperTabs] : [leaderTabs, leaderScreens];
  // The slash marks a link as a route and not a place in the page. An address that was saved without it works too.
  const { id, title, Screen } = screens.find((screen) => screen.id === hash.replace(/^#\/?/, "")) ?? screens[0];
  useEffect(() => void (document.title = `${title} · patrolsync`), [title]);
  const page = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => page.current?.scrollTo(0, 0), [id]);

  if (!s.loaded) return null;
  if (s.offeredPass !== undefined) return <Join key={s.offeredPass} s={s} sectionId={0} />;
  if (!s.account) return <Welcome s={s} />;
  // A pass names its section, so that Settings opens even if the pass ended before the sections were read.
  const sectionId = s.sectionId ?? s.account.pass?.sectionId;
  // The keys close whatever is open when the leader or the section changes.
  return (
    <div class="app" key={s.account.userId}>
      <div class="page" ref={page}>
        <header>
          <select aria-label="Section" value={sectionId} onChange={(event) => chooseSection(Number(event.currentTarget.value))}>
            <SectionOptions sections={sectionsOf(s.account)} />
          </select>
          <span class="who">{s.account.unconfirmed ? "" : s.account.name}</span>
          <Status s={s} account={s.account} />
        </header>
        <main key={`${sectionId ?? ""} ${id}`} class={id} tabIndex={0}>
          <h1 class="unseen">{title}</h1>
          {sectionId === undefined ? <Missing what="your sections" failure={s.linkFailure} /> : <Screen s={s} sectionId={sectionId} />}
        </main>
        <Dock key={sectionId} s={s} awarding={id === "points" && !passEnded(s)} />
      </div>
      <nav aria-label="Screens">
        {tabs.map((screen) => (
          <a key={screen.id} href={`#/${screen.id}`} aria-current={screen.id === id ? "page" : undefined}>
            <Icon name={screen.id} />
            {screen.title}
          </a>
        ))}
      </nav>
    </div>
  );
}
