package scores

import (
	"embed"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

//go:embed migrations/*_games*.sql
var gameMigrations embed.FS

// GameSchema moves the game teams that were stored in tables of their own into the ledger, which must be migrated first.
var GameSchema = sqldb.Schema{Name: "games", Files: gameMigrations}

// Team is one game team.
type Team struct {
	ID    string `json:"id" doc:"Its patrolId in section 0." example:"731902447"`
	Name  string `json:"name" example:"Pirates"`
	Color Color  `json:"color,omitempty" doc:"The same as in section 0's settings."`
	Score int64  `json:"score" example:"12"`
}

// NewTeam describes a team to make.
type NewTeam struct {
	Name  string `json:"name" doc:"1 to 60 characters." example:"Pirates"`
	Color Color  `json:"color,omitempty"`
}

// TeamChange replaces the fields that it has.
type TeamChange struct {
	Name  *string `json:"name,omitempty" doc:"1 to 60 characters."`
	Color Color   `json:"color,omitempty"`
}
