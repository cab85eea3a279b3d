// openapi.d.ts is generated from the server's OpenAPI document by `make web`.
import type { components } from "./openapi.d.ts";

type Schemas = components["schemas"];

export type Award = Schemas["Award"];
export type AwardPage = Schemas["AwardPage"];
export type Link = Schemas["Link"];
export type OwnAward = Schemas["OwnAward"];
export type Pass = Schemas["Pass"];
export type Patrol = Schemas["Patrol"];
export type Pending = Schemas["Pending"];
export type Receipt = Schemas["Receipt"];
export type Resolution = Schemas["Resolution"];
export type Scoreboard = Schemas["Scoreboard"];
export type ScoreboardChange = Schemas["ScoreboardChange"];
export type ScoreboardList = Schemas["ScoreboardList"];
export type Scores = Schemas["Scores"];
export type Section = Schemas["Section"];
export type SectionList = Schemas["SectionList"];
export type Series = Schemas["Series"];
export type SeriesList = Schemas["SeriesList"];
export type Session = Schemas["Session"];
export type Settings = Schemas["Settings"];
export type Slot = Schemas["Slot"];
export type Standings = Schemas["Standings"];
export type Submission = Schemas["Submission"];
export type Team = Schemas["Team"];
export type Term = Schemas["Term"];
export type TimerCommand = Schemas["TimerCommand"];
export type TimerReply = Schemas["TimerReply"];
export type ToConfirm = Schemas["ToConfirm"];
export type Colour = Settings["patrolColors"][string];
