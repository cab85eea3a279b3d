package leader

import (
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Routes is what the operations need. Its zero value can be registered, to describe them.
type Routes struct {
	Scores    scores.Keeper
	Settings  *scores.SettingsStore
	Passes    scores.Passes
	Links     *scores.Grants[scores.Link]
	PublicURL string
	Access    scores.Access
	// Zone is that of the times in messages for people.
	Zone *time.Location
}

// Register adds the operations to an API that admits only signed-in leaders.
func (r Routes) Register(signedIn huma.API) {
	signedIn.OpenAPI().Components.Schemas.RegisterTypeAlias(reflect.TypeFor[scores.Color](), reflect.TypeFor[colorSchema]())
	api := huma.NewGroup(signedIn, "/api/admin")
	r.registerSession(api)
	r.registerScores(api)
	r.registerSubmit(api)
	r.registerUndo(api)
	r.registerHistory(api)
	r.registerResolve(api)
	r.registerExport(api)
	r.registerTerms(api)
	r.registerStandings(api)
	r.registerSettings(api)
	r.registerTeams(api)
	r.registerGrants(api)
}

// InSection is the path of a section's routes.
type InSection struct {
	SectionID int64 `path:"sectionId" doc:"The section's id in OSM, or 0 for the leader's game teams." example:"9001"`
}

// OneAward is the path of an award's routes.
type OneAward struct {
	AwardID string `path:"awardId" doc:"The award's id."`
}
