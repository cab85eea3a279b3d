// Package caretaker is the routes of the leaders who look after the server, and
// what other leaders are told of them.
package caretaker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Path is what every route starts with.
const Path = "/api/admin/server"

// Routes is what the operations need. Its zero value can be registered, to describe them.
type Routes struct {
	DB         *bun.DB
	SDK        *sdk.SDK
	Store      care.Store
	Leaders    leavers.Leavers
	Events     *push.Bus
	Deployment doctor.Deployment
	Logger     *slog.Logger
}

// Register adds the operations to an API that admits only signed-in leaders.
func (r Routes) Register(signedIn huma.API) {
	api := huma.NewGroup(signedIn, Path)
	api.UseMiddleware(r.admit)
	register(api, http.MethodGet, "", "getServer", "Say who may sign in, and who looks after the server", nil, r.overview)
	register(api, http.MethodGet, "/checks", "checkServer", "Make doctor's checks", nil, r.check)
	register(api, http.MethodPost, "/unblock", "unblockServer", "Call OSM again, once OSM has lifted its block", nil, r.unblock)
	register(api, http.MethodPut, "/contact", "putContact", "Say how leaders reach whoever runs the server", nil, r.putContact)
	r.registerPeople(api)
	r.registerBackup(api)
}

func operation(api huma.API, method, path, id, summary string, errs httpapi.Errors) huma.Operation {
	responses := errs.Responses(api)
	responses["403"] = httpapi.Errors{403: "`forbidden`: the caller does not look after the server."}.Responses(api)["403"]
	return huma.Operation{OperationID: id, Method: method, Path: path, Summary: summary, Tags: []string{"Server"}, Responses: responses}
}

func register[In, Out any](api huma.API, method, path, id, summary string, errs httpapi.Errors, handle func(context.Context, *In) (*Out, error)) {
	huma.Register(api, operation(api, method, path, id, summary, errs), func(ctx context.Context, in *In) (*Out, error) {
		out, err := handle(ctx, in)
		return out, explain(err)
	})
}

func notCaretaker() *httpapi.Error {
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "Only a leader who looks after the server may do that.")
}

func conflict(format string, args ...any) error {
	return httpapi.Errorf(http.StatusConflict, "conflict", format, args...)
}

func explain(err error) error {
	switch {
	case errors.Is(err, care.ErrNotCaretaker):
		return notCaretaker()
	case errors.Is(err, care.ErrLast):
		return conflict("Someone must look after the server. Add another leader first.")
	case errors.Is(err, sdk.ErrGroupsConfigured):
		return conflict("The groups are set by OSM_ALLOWED_GROUPS on the server's computer, so change them there.")
	}
	return err
}

// looksAfter is false for a caretaker who no longer leads any section here, and for their helpers.
func looksAfter(record care.Record, leader scores.Leader) bool {
	return record.Has(leader.UserID) && leader.Pass == nil && len(leader.Sections)+len(leader.Refused) > 0
}

func (r Routes) admit(ctx huma.Context, next func(huma.Context)) {
	record, err := r.Store.Get(ctx.Context())
	_, w := humago.Unwrap(ctx)
	switch {
	case err != nil:
		httpapi.Internal(ctx.Context(), err).Write(w)
	case !looksAfter(record, scores.LeaderOf(ctx.Context())):
		notCaretaker().Write(w)
	default:
		next(ctx)
	}
}

// SignIn is the SDK's, after which the first leader of a new server looks after it.
func (r Routes) SignIn(ctx context.Context, code, verifier string) (osmclient.Profile, error) {
	profile, err := r.SDK.SignIn(ctx, code, verifier)
	if err == nil && len(profile.Sections) > 0 {
		err = r.Store.SignedIn(ctx, profile.UserID, profile.Name)
	}
	return profile, err
}

// Summary returns what a leader's session says of the caretakers.
func (r Routes) Summary(ctx context.Context, leader scores.Leader) (signin.Care, error) {
	record, err := r.Store.Get(ctx)
	_, downloads := r.sqlitePath()
	is := looksAfter(record, leader)
	return signin.Care{Contact: cmp.Or(record.Contact, record.Names()), Caretaker: is, BackupDue: is && downloads && record.DownloadDue(time.Now())}, err
}

// Contact returns the contact for someone who could not sign in. They may be a stranger, so it never falls back on names.
func (r Routes) Contact(ctx context.Context) string {
	record, _ := r.Store.Get(ctx) // The page that explains their failure is worth showing without it.
	return record.Contact
}

// log records a caretaker's change, with who made it.
func (r Routes) log(ctx context.Context, event, message string, attrs ...any) {
	r.Logger.InfoContext(ctx, message, append(attrs, "event", event, "by_user_id", scores.LeaderOf(ctx).UserID)...)
}

// Checks is what doctor says.
type Checks struct {
	Findings []doctor.Finding `json:"findings" doc:"The problems, the worst first, and then what is well."`
}

func (r Routes) check(ctx context.Context, _ *struct{}) (*httpapi.Body[Checks], error) {
	return httpapi.Reply(Checks{doctor.Examine(ctx, r.Deployment)}), nil
}

func (r Routes) unblock(ctx context.Context, _ *struct{}) (*struct{}, error) {
	if err := r.SDK.Guard.Unblock(ctx); err != nil {
		return nil, err
	}
	r.SDK.Scores.Wake()
	r.log(ctx, "unblock_asked", "a caretaker said that OSM has lifted its block")
	return nil, nil
}

// maxContact is room for a name, a phone number and an email address.
const maxContact = 120

// ContactChange is a new contact.
type ContactChange struct {
	Contact string `json:"contact" doc:"Up to 120 characters, or empty for none. Anyone whose sign-in fails may be shown it."`
}

func (r Routes) putContact(ctx context.Context, in *httpapi.Body[ContactChange]) (_ *struct{}, err error) {
	contact := strings.TrimSpace(in.Body.Contact)
	if contact != "" {
		if contact, err = httpapi.Line("contact", contact, maxContact); err != nil {
			return nil, err
		}
	}
	return nil, r.Store.SetContact(ctx, scores.LeaderOf(ctx).UserID, contact)
}
