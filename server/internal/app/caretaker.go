package app

import (
	"context"
	"log/slog"

	"github.com/uptrace/bun"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/caretaker"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

var caretakerModule = fx.Provide(care.New, leavers.New, newCaretakerRoutes)

func newCaretakerRoutes(ctx context.Context, cfg Config, addresses Addresses, db *bun.DB, s *sdk.SDK,
	store care.Store, leaders leavers.Leavers, events *push.Bus, log *slog.Logger,
) (caretaker.Routes, error) {
	deployment := cfg.Deployment()
	deployment.LocalURL = addresses.PublicURL
	routes := caretaker.Routes{
		DB: db, SDK: s, Store: store, Leaders: leaders.Within(events), Events: events, Deployment: deployment,
		Logger: log.With("component", "caretaker"),
	}
	return routes, store.Begin(ctx, func(ctx context.Context) (bool, error) {
		known, err := leaders.All(ctx)
		return len(known) > 0, err
	})
}
