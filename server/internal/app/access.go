package app

import (
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

var accessModule = fx.Provide(
	newAccess, announceGrant, scores.NewGrants[scores.Pass], scores.NewGrants[scores.Link],
	func(store *scores.Grants[scores.Pass]) scores.Passes { return scores.Passes{Grants: store} },
)

func newAccess(s *sdk.SDK) scores.Access {
	return scores.Access{Logins: s.Logins, Cache: s.Cache, Groups: s.Groups}
}

// announceGrant returns what tells every replica that a pass or a link has changed.
// The sockets that use its maker's login are checked again, and the section's leaders list them anew.
func announceGrant(events *push.Bus) func(scores.Grant) {
	return func(g scores.Grant) {
		events.Publish(push.Event{Kind: push.SessionChanged, UserID: g.UserID})
		events.Publish(push.Event{Kind: push.BoardListChanged, Scope: g.Scope()})
	}
}
