package scores

import (
	"context"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// Leader is whoever sent a request.
type Leader struct {
	credentials.Account
	CSRFToken string
	// Session is the token in the leader's cookie.
	Session osmclient.Secret
}

type leaderKey struct{}

// WithLeader records who sent a request, once their session has been checked.
func WithLeader(ctx context.Context, leader Leader) context.Context {
	return context.WithValue(ctx, leaderKey{}, leader)
}

// LeaderOf returns the caller of an operation that admits only signed-in leaders.
func LeaderOf(ctx context.Context) Leader { return ctx.Value(leaderKey{}).(Leader) }
