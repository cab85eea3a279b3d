// The screens that the app does not need in order to award. They are built into a file of their own: see later.tsx.
export { Boards } from "../boards/boards.tsx";
export { CheckScreen } from "./check-screen.tsx";
export { GameResult } from "../games/result-screen.tsx";
export { HelperHistory, HelperSettings } from "../helpers/helper-tabs.tsx";
export { History } from "../history/history.tsx";
export { Join, PastePass } from "../helpers/join.tsx";
export { ServerScreen } from "../server/server.tsx";
export { SettingsScreen } from "../settings/settings.tsx";
export { StandingsScreen } from "../standings/standings.tsx";
