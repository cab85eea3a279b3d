package servertest

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

// The routes of the sample's Scouts, which Leader's methods use.
const (
	ScoresPath  = "/api/admin/sections/9001/scores"
	AwardsPath  = "/api/admin/sections/9001/awards"
	RefreshPath = "/api/admin/sections/9001/refresh"
)

// Leader is a client with a session and its CSRF token.
type Leader struct {
	Client
	UserID int64

	cluster *Cluster
}

// BeginSignIn goes through a sign-in up to OSM's redirect back. It returns the
// browser as it then is, and the path that it was sent to.
func (r *Replica) BeginSignIn(userID int64, query string) (browser Client, callback string) {
	t := r.cluster.t
	t.Helper()
	login := r.Public.Get("/admin/login" + query).Want(http.StatusFound)
	if moved, err := url.Parse(login.Header.Get("Location")); err == nil && moved.Path == "/admin/login" {
		login = r.Public.Get(moved.RequestURI()).Want(http.StatusFound)
	}
	cookie := login.Cookie("patrolsync_signin")
	r.cluster.addSecret(strings.Split(cookie.Value, ".")[0])
	back, err := r.cluster.OSM.Authorize(login.Header.Get("Location"), userID)
	require.NoError(t, err)
	return r.Public.With("Cookie", cookie.Name+"="+cookie.Value), back.RequestURI()
}

// SignIn starts a new session for a leader of the fake.
func (r *Replica) SignIn(userID int64) Leader {
	r.cluster.t.Helper()
	browser, callback := r.BeginSignIn(userID, "")
	cookie := browser.Get(callback).Want(http.StatusFound).Cookie("patrolsync_session")
	l := Leader{Client: r.Public.With("Cookie", cookie.Name+"="+cookie.Value), UserID: userID, cluster: r.cluster}
	csrf := l.Session().CSRFToken
	r.cluster.addSecret(cookie.Value)
	r.cluster.addSecret(csrf)
	l.Client = l.With("X-CSRF-Token", csrf)
	return l
}

// On returns the same session, talking to another replica.
func (l Leader) On(r *Replica) Leader {
	l.Client = r.Public.With(l.header...)
	return l
}

// Sending returns the same session with more headers, given as in Client.With.
func (l Leader) Sending(header ...string) Leader {
	l.Client = l.With(header...)
	return l
}

// InBackground returns the same session, submitting in the background mode.
func (l Leader) InBackground() Leader { return l.Sending("X-Sync-Mode", "background") }

// Points is one award of a submission.
type Points struct{ Patrol, Points int64 }

// Award submits one award under a new key.
func (l Leader) Award(patrol, points int64) Reply {
	return l.Submit(rand.Text(), Points{patrol, points})
}

// Submit submits awards to the Scouts, and keeps count for Watch.
func (l Leader) Submit(key string, awards ...Points) Reply {
	var updates []string
	for _, a := range awards {
		updates = append(updates, fmt.Sprintf(`{"patrolId": "%d", "points": %d}`, a.Patrol, a.Points))
	}
	accepted := l.cluster.sending(sentKey{l.UserID, key}, awards)
	reply := l.With("X-Idempotency-Key", key).Post(ScoresPath, `{"updates": [`+strings.Join(updates, ",")+`]}`)
	if reply.Status == http.StatusOK || reply.Status == http.StatusAccepted {
		accepted()
	}
	return reply
}

// Undo undoes an award.
func (l Leader) Undo(awardID string) Reply { return l.Post("/api/admin/awards/"+awardID+"/undo", "") }

// Resolve answers a conflict or a failure.
func (l Leader) Resolve(award leader.Award, action string) Reply {
	return l.Post("/api/admin/awards/"+award.ID+"/resolve", fmt.Sprintf(`{"action": %q, "writeId": %q, "reason": %q}`, action, award.WriteID, award.Reason))
}

// Session returns the session.
func (l Leader) Session() leader.Session {
	l.t.Helper()
	return Decode[leader.Session](l.Get("/api/admin/session").Want(http.StatusOK))
}

// Scores returns the Scouts' scores.
func (l Leader) Scores() leader.Scores {
	l.t.Helper()
	return Decode[leader.Scores](l.Get(ScoresPath).Want(http.StatusOK))
}

// History returns the Scouts' awards, newest first.
func (l Leader) History() []leader.Award {
	l.t.Helper()
	return Decode[leader.AwardPage](l.Get(AwardsPath + "?limit=500").Want(http.StatusOK)).Awards
}

// AwaitStatuses waits until the Scouts' awards have these statuses, oldest first.
func (l Leader) AwaitStatuses(statuses ...string) []leader.Award {
	l.t.Helper()
	var history []leader.Award
	Await(l.t, fmt.Sprint("awards that are ", statuses), func() bool {
		history = l.History()
		got := make([]string, len(history))
		for i, award := range history {
			got[len(got)-1-i] = string(award.Status)
		}
		return fmt.Sprint(got) == fmt.Sprint(statuses)
	})
	return history
}

// Total returns a Scout patrol's total in the fake.
func (c *Cluster) Total(patrol int64) int64 { return c.OSM.Total(osmtest.Scouts, patrol) }

// MakePass makes a pass for a section from a JSON body.
func (l Leader) MakePass(sectionID int64, body string) leader.Pass {
	l.t.Helper()
	pass := Decode[leader.Pass](l.Post(fmt.Sprintf("/api/admin/sections/%d/passes", sectionID), body).Want(http.StatusCreated))
	l.cluster.addSecret(pass.Token)
	return pass
}

// MakeLink makes a read-only link to a section, and returns a client with its token. Its Path is the leaders' route for the link.
func (l Leader) MakeLink(sectionID int64) Board {
	l.t.Helper()
	link := Decode[leader.Link](l.Post(fmt.Sprintf("/api/admin/sections/%d/links", sectionID), `{"name": "Parents"}`).Want(http.StatusCreated))
	l.cluster.addSecret(link.Token)
	return Board{Client: l.With("Cookie", "", "X-CSRF-Token", "", "Authorization", "Bearer "+link.Token), Token: link.Token, Path: "/api/admin/links/" + link.ID}
}

// RedeemPath is where a helper starts their session.
const RedeemPath = "/api/admin/passes/redeem"

// Redeem starts a helper's session.
func (r *Replica) Redeem(pass leader.Pass) Leader {
	r.cluster.t.Helper()
	reply := r.Public.Post(RedeemPath, `{"token": "`+pass.Token+`"}`).Want(http.StatusOK)
	cookie := reply.Cookie("patrolsync_session")
	r.cluster.addSecret(cookie.Value)
	return Leader{Client: r.Public.With("Cookie", cookie.Name+"="+cookie.Value, "X-CSRF-Token", Decode[leader.Session](reply).CSRFToken), cluster: r.cluster}
}
