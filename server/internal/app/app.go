// Package app wires the libraries and the routes into one server, with fx.
package app

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"time"

	"go.uber.org/dig"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/server/internal/app/config"
)

// stopTimeout is a backstop: each part bounds its own stop.
const stopTimeout = 15 * time.Minute

// Addresses says where a running server answers.
type Addresses struct {
	// PublicURL is what leaders open.
	PublicURL string
	// Listen and Ops are the addresses that were bound.
	Listen, Ops net.Addr
}

// Run serves until ctx ends or a part fails, and then stops gracefully: first
// the listeners, then the worker, then the connections. It calls ready, which
// may be nil, once the server answers.
func Run(ctx context.Context, cfg config.Config, log *slog.Logger, ready func(Addresses)) error {
	log = log.With("instance", cfg.Ops.InstanceID)
	parts := &parts{failed: make(chan error, 1)}
	defer parts.close()

	var addresses Addresses
	// Hooks stop in the reverse of this order.
	app := fx.New(
		fx.NopLogger,
		fx.Supply(cfg, log, parts),
		fx.Provide(func() context.Context { return ctx }),
		fx.Invoke(func(lifecycle fx.Lifecycle, bound Addresses) { parts.lifecycle, addresses = lifecycle, bound }),
		fx.Options(storageModule, syncModule, upkeepModule, boardsModule, httpModule),
	)
	if err := app.Err(); err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return dig.RootCause(err)
	}
	running := context.WithoutCancel(ctx)
	if err := app.Start(running); err != nil {
		return err
	}
	log = log.With("component", "server")
	log.Info("listening", "event", "listening", "public_url", addresses.PublicURL, "addr", addresses.Listen.String(), "ops_addr", addresses.Ops.String())
	if ready != nil {
		ready(addresses)
	}

	var failure error
	select {
	case <-ctx.Done():
	case failure = <-parts.failed:
	}
	log.Info("stopping", "event", "stopping")
	stopping, cancel := context.WithTimeout(running, stopTimeout)
	defer cancel()
	return errors.Join(failure, app.Stop(stopping))
}

// parts keeps what has to be undone when the server ends.
type parts struct {
	lifecycle fx.Lifecycle
	failed    chan error
	closers   []func()
}

// run keeps job going from start-up until its turn to stop. Its error stops the server.
func (p *parts) run(job func(context.Context) error) {
	// Not the hook's context, which ends when start-up does.
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	p.onClose(cancel)
	p.lifecycle.Append(fx.StartStopHook(func() {
		go func() {
			defer close(done)
			if err := job(ctx); err != nil {
				select {
				case p.failed <- err:
				default: // The first failure is the one to report.
				}
			}
		}()
	}, func() {
		cancel()
		<-done
	}))
}

// onClose releases what a constructor opened. A stop hook would not, if a later constructor failed.
func (p *parts) onClose(closer func()) { p.closers = append(p.closers, closer) }

func (p *parts) close() {
	for i := len(p.closers) - 1; i >= 0; i-- {
		p.closers[i]()
	}
}
