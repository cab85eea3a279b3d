package scores

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// Leader is whoever sent a request: a leader, or a helper who acts for one.
type Leader struct {
	// Account has only the sections that the caller may use.
	credentials.Account
	// Refused has the sections that the leader's profile lists, and whose patrols OSM has refused them.
	Refused []osmclient.Section
	// Pass is set for a helper. Account is then that of the pass's maker.
	Pass *Pass

	CSRFToken string
	// Session is the token in the leader's cookie.
	Session osmclient.Secret
}

// Listed returns a section of the caller's profile, refused or not, or else the zero value.
func (l Leader) Listed(sectionID int64) osmclient.Section {
	section, _ := l.find(sectionID)
	return section
}

// Lists reports whether the section is the caller's, refused or not.
func (l Leader) Lists(sectionID int64) bool {
	_, listed := l.find(sectionID)
	return listed
}

func (l Leader) find(sectionID int64) (osmclient.Section, bool) {
	l.Sections = slices.Concat(l.Sections, l.Refused)
	return FindSection(l.Account, sectionID)
}

// IsRefused reports whether the section is one of Refused.
func (l Leader) IsRefused(sectionID int64) bool {
	return slices.ContainsFunc(l.Refused, func(s osmclient.Section) bool { return s.ID == sectionID })
}

type leaderKey struct{}

// WithLeader records who sent a request, once their session has been checked.
func WithLeader(ctx context.Context, leader Leader) context.Context {
	return context.WithValue(ctx, leaderKey{}, leader)
}

// LeaderOf returns the caller of an operation that admits only signed-in leaders.
func LeaderOf(ctx context.Context) Leader { return ctx.Value(leaderKey{}).(Leader) }

// HashSecret returns a token or a cookie as it is stored, so that a copy of the database opens nothing.
func HashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }
