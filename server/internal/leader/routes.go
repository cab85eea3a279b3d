package leader

import (
	"context"
	"reflect"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Routes is what the operations need. Its zero value can be registered, to describe them.
type Routes struct {
	Scores    scores.Keeper
	Settings  *scores.SettingsStore
	Passes    scores.Passes
	Links     *scores.Grants[scores.Link]
	PublicURL string
	Access    scores.Access
	// Care says what a leader is to know of those who look after the server.
	Care func(context.Context, scores.Leader) (signin.Care, error)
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
	r.registerSeries(api)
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

// sectionBody is the input of a section's route that has only a body.
type sectionBody[T any] struct {
	InSection
	Body T
}

// scope returns what the caller means by the path's section, if it is one of theirs.
func (in InSection) scope(ctx context.Context) (scores.Scope, error) {
	leader := scores.LeaderOf(ctx)
	return scores.ScopeOf(leader.UserID, in.SectionID), signin.CheckSection(leader.Account, in.SectionID)
}

func (in InSection) section() InSection { return in }

// inScope returns a handler that calls handle only for one of the caller's sections, and explains its error.
func inScope[In interface{ section() InSection }, Out any](handle func(context.Context, In, scores.Scope) (*Out, error)) func(context.Context, In) (*Out, error) {
	return func(ctx context.Context, in In) (*Out, error) {
		scope, err := in.section().scope(ctx)
		if err != nil {
			return nil, err
		}
		out, err := handle(ctx, in, scope)
		return out, in.section().explain(ctx, err)
	}
}

// OneAward is the path of an award's routes.
type OneAward struct {
	AwardID string `path:"awardId" doc:"The award's id."`
}
