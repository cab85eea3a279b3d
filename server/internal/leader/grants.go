package leader

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/skip2/go-qrcode"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Shared is what a pass and a link have in common.
type Shared struct {
	ID        string    `json:"id"`
	Name      string    `json:"name" example:"Sam"`
	SectionID int64     `json:"sectionId" example:"9001"`
	MadeBy    string    `json:"madeBy" doc:"The leader whose login it uses." example:"Test Leader"`
	CreatedAt time.Time `json:"createdAt"`
	Waiting   bool      `json:"waiting,omitempty" doc:"The server was restored from a backup, and it does not work until a leader confirms it."`

	Token string   `json:"token,omitempty" doc:"A secret. It, url and qr are given only on making it."`
	URL   string   `json:"url,omitempty" doc:"What to open. The token follows a #, so no server sees it."`
	QR    []string `json:"qr,omitempty" doc:"The url as a QR code with its margin: a string for each row, with 1 for a dark square."`
}

// Pass lets a helper with no OSM login award points.
type Pass struct {
	Shared
	Limit     int64     `json:"limit" doc:"The most points in one award, up or down." example:"50"`
	ExpiresAt time.Time `json:"expiresAt"`
	Redeemed  bool      `json:"redeemed" doc:"Whether a browser has used it. No other can."`
	TokenEnd  string    `json:"tokenEnd,omitempty" doc:"Only in a helper's session: how the token ends, by which their phone knows its own pass."`
}

// NewPass describes a pass to make.
type NewPass struct {
	Name  string `json:"name" doc:"The helper's name, for the history. 1 to 60 characters." example:"Sam"`
	Hours int    `json:"hours" minimum:"1" maximum:"336" doc:"How long it lasts from now." example:"3"`
	Limit *int64 `json:"limit,omitempty" minimum:"1" maximum:"1000" doc:"The most points in one award. The default is 50."`
}

// PassList is a section's passes.
type PassList struct {
	Passes []Pass `json:"passes" doc:"Oldest first."`
}

// Link is a read-only page of a section's scores.
type Link struct {
	Shared
	Yours bool `json:"yours" doc:"Whether it uses the caller's login. If not, the caller can take it over."`
}

// NewLink describes a link to make.
type NewLink struct {
	Name string `json:"name" doc:"Who it is for. 1 to 60 characters." example:"Parents"`
}

// LinkList is a section's links.
type LinkList struct {
	Links []Link `json:"links" doc:"Oldest first."`
}

// ToConfirm is the passes and links that have waited for a leader since the server was restored from a backup.
type ToConfirm struct {
	Passes []Pass `json:"passes" doc:"Oldest first."`
	Links  []Link `json:"links" doc:"Oldest first."`
}

type oneGrant struct {
	ID string `path:"id" doc:"Its id."`
}

const (
	defaultPassLimit = 50
	// These follow PUBLIC_URL, and the token follows them.
	passPage = "/admin/#pass="
	linkPage = "/board#link="
)

const docGrantEnds = " It uses its maker's login, and any leader of the section can end it. It also ends when its maker loses the section, " +
	"or 30 days after OSM revokes their login. It is suspended while OSM_ALLOWED_GROUPS leaves out their group. A section can have 50."

var grantDescriptions = map[string]string{
	"createPass": "A helper can read the session, the sections and the pass's scores, award up to its limit, undo their own awards, " +
		"open `/ws/admin`, and sign out, which ends the pass. All else is a 403." + docGrantEnds,
	"createLink": "Its token reads `/api/v1/patrols` as a board's does, but cannot open the socket." + docGrantEnds,
}

func (r Routes) registerGrants(api huma.API) {
	inSection := httpapi.Errors{400: docInvalid, 403: docForbidden}
	making := httpapi.Errors{400: docInvalid, 403: docForbidden, 422: "`idempotency_key_reused`: the key was used for a different one."}
	byID := httpapi.Errors{403: docForbidden, 404: "`not_found`: it has ended, or never was."}
	op := func(id, method, path, summary string, status int, errs httpapi.Errors) huma.Operation {
		return huma.Operation{
			OperationID: id, Method: method, Path: path, Tags: []string{"Passes and links"}, Summary: summary,
			Description: grantDescriptions[id], DefaultStatus: status, Responses: errs.Responses(api),
		}
	}
	huma.Register(api, op("createPass", http.MethodPost, "/sections/{sectionId}/passes", "Make a pass for a helper", http.StatusCreated, making), r.createPass)
	huma.Register(api, op("listPasses", http.MethodGet, "/sections/{sectionId}/passes", "List a section's passes", http.StatusOK, inSection), inScope(r.listPasses))
	huma.Register(api, op("endPass", http.MethodDelete, "/passes/{id}", "End a pass", http.StatusNoContent, byID), onGrant("pass", r.Passes.EndFor))
	huma.Register(api, op("confirmPass", http.MethodPost, "/passes/{id}/confirm", "Let a pass work again after a restore", http.StatusNoContent, byID), onGrant("pass", r.Passes.ConfirmFor))
	huma.Register(api, op("createLink", http.MethodPost, "/sections/{sectionId}/links", "Make a read-only link to the scores", http.StatusCreated, making), r.createLink)
	huma.Register(api, op("listLinks", http.MethodGet, "/sections/{sectionId}/links", "List a section's links", http.StatusOK, inSection), inScope(r.listLinks))
	huma.Register(api, op("endLink", http.MethodDelete, "/links/{id}", "End a link", http.StatusNoContent, byID), onGrant("link", r.Links.EndFor))
	huma.Register(api, op("confirmLink", http.MethodPost, "/links/{id}/confirm", "Let a link work again after a restore", http.StatusNoContent, byID), onGrant("link", r.Links.ConfirmFor))
	huma.Register(api, op("takeOverLink", http.MethodPost, "/links/{id}/take-over", "Make a link use the caller's login", http.StatusNoContent, byID), onGrant("link", r.Links.TakeOverFor))
}

type createGrantInput[T any] struct {
	InSection
	Repeatable
	Body T
}

func (in createGrantInput[T]) request(ctx context.Context, typedName string, life time.Duration) (scores.GrantRequest, error) {
	_, forbidden := in.scope(ctx)
	name, err := httpapi.Name("name", typedName)
	return scores.GrantRequest{Maker: scores.LeaderOf(ctx), SectionID: in.SectionID, Name: name, Life: life, Key: in.Key}, cmp.Or(forbidden, err)
}

// handOver returns a grant that has just been made, with its token.
func (r Routes) handOver(ctx context.Context, g scores.Grant, token, page string) (Shared, error) {
	shared := r.listed(ctx, g)
	shared.Token, shared.URL = token, r.PublicURL+page+token
	code, err := qrcode.New(shared.URL, qrcode.Medium)
	if err != nil {
		return shared, err
	}
	shared.QR = httpapi.List(code.Bitmap(), func(row []bool) string {
		return string(httpapi.List(row, func(dark bool) byte { return map[bool]byte{false: '0', true: '1'}[dark] }))
	})
	return shared, nil
}

func toShared(g scores.Grant, madeBy string) Shared {
	return Shared{ID: g.ID, Name: g.Name, SectionID: g.SectionID, MadeBy: madeBy, CreatedAt: time.UnixMicro(g.CreatedAt).UTC(), Waiting: g.Waiting}
}

// listed is toShared for a grant that another leader may have made.
func (r Routes) listed(ctx context.Context, g scores.Grant) Shared {
	maker, _ := r.Access.Logins.Account(ctx, g.UserID) // The store has just read it, and a missing name harms nothing.
	return toShared(g, maker.Name)
}

func toPass(shared Shared, pass scores.Pass) Pass {
	return Pass{Shared: shared, Limit: pass.MaxPoints, ExpiresAt: time.UnixMicro(pass.ExpiresAt).UTC(), Redeemed: pass.SessionHash != ""}
}

func (r Routes) listedPasses(ctx context.Context, passes []scores.Pass) []Pass {
	return httpapi.List(passes, func(p scores.Pass) Pass { return toPass(r.listed(ctx, p.Grant), p) })
}

func (r Routes) listedLinks(ctx context.Context, links []scores.Link) []Link {
	return httpapi.List(links, func(l scores.Link) Link {
		return Link{Shared: r.listed(ctx, l.Grant), Yours: l.UserID == scores.LeaderOf(ctx).UserID}
	})
}

// toConfirm returns nil if nothing waits in the caller's sections.
func (r Routes) toConfirm(ctx context.Context) (*ToConfirm, error) {
	leader := scores.LeaderOf(ctx).Account
	passes, passesErr := r.Passes.WaitingFor(ctx, leader)
	links, linksErr := r.Links.WaitingFor(ctx, leader)
	if err := cmp.Or(passesErr, linksErr); err != nil || len(passes)+len(links) == 0 {
		return nil, err
	}
	return &ToConfirm{Passes: r.listedPasses(ctx, passes), Links: r.listedLinks(ctx, links)}, nil
}

func (r Routes) createPass(ctx context.Context, in *createGrantInput[NewPass]) (*httpapi.Body[Pass], error) {
	req, err := in.request(ctx, in.Body.Name, time.Duration(in.Body.Hours)*time.Hour)
	if err != nil {
		return nil, err
	}
	limit := *cmp.Or(in.Body.Limit, new(int64(defaultPassLimit)))
	pass, token, err := r.Passes.Make(ctx, req, func(g scores.Grant) scores.Pass { return scores.Pass{Grant: g, MaxPoints: limit} })
	if err == nil && pass.MaxPoints != limit {
		err = scoresync.ErrKeyReused
	}
	if err != nil {
		return nil, explain(err)
	}
	shared, err := r.handOver(ctx, pass.Grant, token, passPage)
	return httpapi.Reply(toPass(shared, pass)), err
}

func (r Routes) listPasses(ctx context.Context, _ *InSection, scope scores.Scope) (*httpapi.Body[PassList], error) {
	passes, err := r.Passes.List(ctx, scope)
	return httpapi.Reply(PassList{Passes: r.listedPasses(ctx, passes)}), err
}

func (r Routes) createLink(ctx context.Context, in *createGrantInput[NewLink]) (*httpapi.Body[Link], error) {
	req, err := in.request(ctx, in.Body.Name, 0)
	if err != nil {
		return nil, err
	}
	link, token, err := r.Links.Make(ctx, req, func(g scores.Grant) scores.Link { return scores.Link{Grant: g} })
	if err != nil {
		return nil, explain(err)
	}
	shared, err := r.handOver(ctx, link.Grant, token, linkPage)
	return httpapi.Reply(Link{Shared: shared, Yours: link.UserID == req.Maker.UserID}), err
}

func (r Routes) listLinks(ctx context.Context, _ *InSection, scope scores.Scope) (*httpapi.Body[LinkList], error) {
	links, err := r.Links.List(ctx, scope)
	return httpapi.Reply(LinkList{Links: r.listedLinks(ctx, links)}), err
}

// onGrant returns the handler that does something to one "pass" or "link".
func onGrant(what string, do func(ctx context.Context, leader credentials.Account, id string) error) func(context.Context, *oneGrant) (*struct{}, error) {
	return func(ctx context.Context, in *oneGrant) (*struct{}, error) {
		err := do(ctx, scores.LeaderOf(ctx).Account, in.ID)
		if errors.Is(err, scores.ErrNoGrant) {
			return nil, httpapi.NotFound(what)
		}
		return nil, explain(err)
	}
}
