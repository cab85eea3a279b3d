package operate

import (
	"context"
	"database/sql"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

type osmState struct {
	Blocked bool       `json:"service_blocked"`
	Since   *time.Time `json:"blocked_since"`
	Reason  *string    `json:"blocked_reason"`
}

// RegisterBlock adds the operator's routes for the service block.
func RegisterBlock(api *ops.API, guard *ratelimit.Guard, service *scoresync.Service) {
	state := func(ctx context.Context, _ *struct{}) (*httpapi.Body[osmState], error) {
		block, blocked, err := guard.Blocked(ctx)
		return httpapi.Reply(osmState{Blocked: blocked, Since: httpapi.Time(block.Since), Reason: httpapi.OrNull(block.Reason)}), err
	}
	huma.Get(api.Operator, "/osm/state", state, ops.Named("getOSMState", "Say whether OSM has blocked the application (not in the relay)"))
	huma.Post(api.Admin, "/osm/unblock", func(ctx context.Context, in *struct{}) (*httpapi.Body[osmState], error) {
		if err := guard.Unblock(ctx); err != nil {
			return nil, err
		}
		service.Wake()
		return state(ctx, in)
	}, ops.Named("unblockOSM", "Lift the service block on every replica (not in the relay)"))
}

// Unblock lifts the service block for every replica, and returns it if there was one.
func Unblock(ctx context.Context, db *sql.DB) (block ratelimit.Block, was bool, err error) {
	blocks, err := sqllimit.NewBlocks(ctx, db)
	if err != nil {
		return block, false, err
	}
	if block, was, err = blocks.Get(ctx); !was || err != nil {
		return block, false, err
	}
	return block, true, blocks.Clear(ctx)
}
