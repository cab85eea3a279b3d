// The screens that the app does not need in order to award. They are built into a file of their own: see later.tsx.
export { Boards } from "./boards.tsx";
export { Check } from "./check.tsx";
export { HelperHistory, HelperSettings } from "./helper-tabs.tsx";
export { History } from "./history.tsx";
export { SettingsScreen } from "./settings.tsx";
export { StandingsScreen } from "./standings.tsx";
