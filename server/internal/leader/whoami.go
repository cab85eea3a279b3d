package leader

import (
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Session is who is signed in, and what of theirs is unfinished.
type Session struct {
	Authenticated  bool     `json:"authenticated" doc:"Always true: with no session the reply is a 401."`
	User           User     `json:"user"`
	CSRFToken      string   `json:"csrfToken" doc:"Send it as X-CSRF-Token with every write."`
	PendingWrites  int      `json:"pendingWrites" doc:"How many of this leader's awards are on their way to OSM."`
	Pending        *Pending `json:"pending,omitempty" doc:"Why those wait. Absent if there are none."`
	NeedsAttention int      `json:"needsAttention" doc:"How many awards in this leader's sections are in conflict or have failed."`
	NeedsLogin     bool     `json:"needsLogin" doc:"OSM has ended this leader's login or, for a helper, that of the pass's maker. Their awards are kept until they sign in again."`
	Pass           *Pass    `json:"pass,omitempty" doc:"Present for a helper. user then has the helper's name and the id 0."`

	ToConfirm *ToConfirm   `json:"toConfirm,omitempty" doc:"The passes and links in this leader's sections that wait to be confirmed or ended. Absent if there are none."`
	Care      *signin.Care `json:"care,omitempty" doc:"Who looks after the server. Absent for a helper."`
}

// User is a leader.
type User struct {
	OSMUserID int64  `json:"osmUserId" example:"4101"`
	Name      string `json:"name" example:"Test Leader"`
}

// SectionList is a leader's sections.
type SectionList struct {
	Sections []Section `json:"sections"`
	Message  string    `json:"message,omitempty" doc:"Why the list is empty, if it is."`
}

// Section is one troop, pack or colony.
type Section struct {
	ID        int64  `json:"id" example:"9001"`
	Name      string `json:"name" example:"Scouts"`
	GroupName string `json:"groupName" example:"1st Example"`
}

func toSection(s osmclient.Section) Section {
	return Section{ID: s.ID, Name: s.Name, GroupName: s.GroupName}
}

func (r Routes) registerSession(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "getSession", Method: http.MethodGet, Path: "/session", Metadata: signin.WithAnyProfile(), Tags: []string{"Session"},
		Summary: "Say who is signed in, and what is unfinished",
	}, r.session)
	huma.Register(api, huma.Operation{
		OperationID: "listSections", Method: http.MethodGet, Path: "/sections", Metadata: signin.WithAnyProfile(), Tags: []string{"Session"},
		Summary: "List the leader's sections",
	}, listSections)
}

func (r Routes) session(ctx context.Context, _ *struct{}) (*httpapi.Body[Session], error) {
	leader := scores.LeaderOf(ctx)
	session := toSession(leader)
	var err error
	session.NeedsLogin, err = r.Access.Logins.NeedsSignIn(ctx, leader.UserID)
	if err != nil || leader.Pass != nil {
		return httpapi.Reply(session), err // What is unfinished is for the leaders to see.
	}
	backlog, err := r.Scores.OSM.Backlog(ctx, leader.UserID, httpapi.List(leader.Sections, func(s osmclient.Section) int64 { return s.ID }))
	if err != nil {
		return nil, err
	}
	session.PendingWrites, session.Pending, session.NeedsAttention = backlog.Owed, r.pending(backlog.Owed, backlog.Wait), backlog.NeedsAttention
	for _, refused := range leader.Refused {
		own, err := r.page(ctx, scoresync.HistoryRequest{
			UserID: leader.UserID, SectionID: refused.ID, Limit: scoresync.MaxPageSize,
			Statuses: []scoresync.Status{scoresync.StatusConflict, scoresync.StatusFailed},
		})
		if err != nil {
			return nil, err
		}
		session.NeedsAttention += len(own.Awards)
	}
	if session.ToConfirm, err = r.toConfirm(ctx); err != nil {
		return nil, err
	}
	care, err := r.Care(ctx, leader)
	session.Care = &care
	return httpapi.Reply(session), err
}

// toSession says who the caller is.
func toSession(leader scores.Leader) Session {
	session := Session{Authenticated: true, User: User{OSMUserID: leader.UserID, Name: leader.Name}, CSRFToken: leader.CSRFToken}
	if pass := leader.Pass; pass != nil {
		session.User, session.Pass = User{Name: pass.Name}, new(toPass(toShared(pass.Grant, leader.Name), *pass))
		session.Pass.TokenEnd = scores.TokenEnd(leader.Session.Reveal())
	}
	return session
}

func listSections(ctx context.Context, _ *struct{}) (*httpapi.Body[SectionList], error) {
	leader := scores.LeaderOf(ctx)
	// A refused section stays listed, since its leader may have unsynced awards there.
	sections := slices.Concat(leader.Sections, leader.Refused)
	list := SectionList{}
	if leader.Pass != nil {
		sections = slices.DeleteFunc(sections, func(s osmclient.Section) bool { return s.ID != leader.Pass.SectionID })
	} else if len(sections) == 0 {
		list.Message = "OSM lists only the sections in which you may both read and change members. Ask for that permission, then sign in again."
	}
	list.Sections = httpapi.List(sections, toSection)
	return httpapi.Reply(list), nil
}

// Redemption asks to start a helper's session.
type Redemption struct {
	Token string `json:"token" maxLength:"100" doc:"What follows #pass= in the pass's url."`
}

type redeemInput struct {
	Key  string `header:"X-Idempotency-Key" maxLength:"255" doc:"Optional. A random value, with which the same browser can ask again after a lost reply."`
	Body Redemption

	request *http.Request
}

// Resolve implements huma.Resolver, to keep the request for its cookie, origin and address.
func (in *redeemInput) Resolve(ctx huma.Context) []error {
	in.request, _ = humago.Unwrap(ctx)
	return nil
}

type redeemOutput struct {
	Cookie string `header:"Set-Cookie" doc:"The session cookie."`
	Body   Session
}

// RegisterRedeem adds the one operation that needs no session.
func RegisterRedeem(api huma.API, auth *signin.Auth) {
	huma.Register(api, huma.Operation{
		OperationID: "redeemPass", Method: http.MethodPost, Path: "/api/admin/passes/redeem", Tags: []string{"Passes and links"},
		Summary:     "Start a helper's session",
		Description: "A pass is redeemed once. Any session that this browser had ends.",
		Responses: httpapi.Errors{
			401: "`unauthorized`: the pass has ended, has been used, or never was. With no `field`, it is on hold and may work later.",
			403: "`forbidden`: the page is from another origin.",
			429: "`rate_limited`: too many sign-ins from this address.",
		}.Responses(api),
	}, func(ctx context.Context, in *redeemInput) (*redeemOutput, error) {
		helper, cookie, err := auth.Redeem(ctx, in.request, in.Body.Token, in.Key)
		if err != nil {
			return nil, err
		}
		return &redeemOutput{Cookie: cookie.String(), Body: toSession(helper)}, nil
	})
}
