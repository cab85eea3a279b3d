// Package app is the server as a whole: its settings (Config), the fx
// constructors that make its parts, and the order in which they start and stop
// (jobs).
package app

import (
	"context"
	"log/slog"
	"net"

	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

// Addresses says where a running server answers.
type Addresses struct {
	// PublicURL is what leaders open.
	PublicURL string
	// Listen and Ops are the addresses that were bound.
	Listen, Ops net.Addr
}

// Run serves until ctx ends or a part fails, and then stops gracefully. It
// calls ready, which may be nil, once the server answers.
func Run(ctx context.Context, cfg Config, log *slog.Logger, ready func(Addresses)) error {
	log = log.With("instance", cfg.Ops.InstanceID)
	var opened closers
	defer opened.close()

	var s server
	err := fx.New(
		fx.NopLogger,
		fx.Supply(cfg, log, &opened),
		fx.Provide(func() context.Context { return ctx }, newWatch),
		storageModule, syncModule, accessModule, boardsModule, caretakerModule, httpModule,
		fx.Invoke(addCleanup, hideCodes),
		fx.Populate(&s),
	).Err()
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return dig.RootCause(err)
	}

	failed, stop := start(s.jobs())
	log = log.With("component", "server")
	log.Info("listening", "event", "listening", "public_url", s.Addresses.PublicURL, "addr", s.Addresses.Listen.String(), "ops_addr", s.Addresses.Ops.String())
	if ready != nil {
		ready(s.Addresses)
	}
	select {
	case <-ctx.Done():
	case err = <-failed:
	}
	log.Info("stopping", "event", "stopping")
	stop()
	return err
}

// server is the parts that run by themselves. Their constructors start nothing.
type server struct {
	fx.In
	Addresses Addresses
	Events    *push.Bus
	SDK       *sdk.SDK
	Watch     doctor.Watch
	Hub       *push.Hub
	Devices   *device.Devices
	Operator  operatorListener
	Public    publicListener
}

// jobs is the order in which the parts start. They stop in the reverse order,
// each once the one after it has ended.
func (s server) jobs() []job {
	return []job{
		// The last to stop, so that it announces the changes that the others made last.
		s.Events.Run,
		s.SDK.Run, s.Watch.Run,
		s.Operator,
		// Devices stops first, to mark all boards offline at once before the hub closes their sockets.
		s.Hub.Run, s.Devices.Run,
		// The first to stop, while the worker can still finish what its last requests wait for.
		s.Public,
	}
}
