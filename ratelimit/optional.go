package ratelimit

import (
	"context"
	"errors"
	"fmt"

	"github.com/patrolsync/patrolsync/osmclient"
)

var (
	_ osmclient.Caller    = (*Guard)(nil)
	_ osmclient.OwnerAuth = (*Guard)(nil)
)

// Call implements osmclient.Caller. If the guarded client does not, the error is
// errors.ErrUnsupported.
func (g *Guard) Call(ctx context.Context, auth osmclient.Auth, req osmclient.Request, result any) (osmclient.Meta, error) {
	caller, ok := g.client.(osmclient.Caller)
	if !ok {
		return osmclient.Meta{}, g.unsupported(req.Endpoint(), "Call")
	}
	return g.do(ctx, req.Endpoint(), auth.UserID, func() (osmclient.Meta, error) { return caller.Call(ctx, auth, req, result) })
}

// ClientCredentials implements osmclient.OwnerAuth. If the guarded client does
// not, the error is errors.ErrUnsupported.
func (g *Guard) ClientCredentials(ctx context.Context, userID int64) (osmclient.Token, osmclient.Meta, error) {
	owner, ok := g.client.(osmclient.OwnerAuth)
	if !ok {
		return osmclient.Token{}, osmclient.Meta{}, g.unsupported(osmclient.EndpointToken, "ClientCredentials")
	}
	return guarded(ctx, g, osmclient.EndpointToken, userID, func() (osmclient.Token, osmclient.Meta, error) {
		return owner.ClientCredentials(ctx, userID)
	})
}

func (g *Guard) unsupported(endpoint osmclient.Endpoint, method string) error {
	return &osmclient.Error{
		Endpoint: endpoint, Kind: osmclient.ErrInvalidRequest, Unsent: true, Cause: errors.ErrUnsupported,
		Detail: fmt.Sprintf("the guarded client, a %T, has no method %s", g.client, method),
	}
}
