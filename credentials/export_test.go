package credentials

import (
	"context"

	"github.com/patrolsync/patrolsync/osmclient"
)

// Renew lets a test refresh at the moment of its choice.
func (m *Manager) Renew(ctx context.Context, dead osmclient.Auth) (osmclient.Auth, error) {
	return m.renew(ctx, dead)
}
