// Package demo runs the server against a fake OSM, on loopback, with data that
// lasts until it stops.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// Options are the demo's flags. It takes a free port for any that is busy or 0.
type Options struct {
	Port    uint16 `default:"8080" help:"The server's port. A free one is taken if it is busy."`
	OSMPort uint16 `default:"8081" help:"The fake OSM's port."`
	OpsPort uint16 `default:"9090" help:"The port of the metrics and the operator API."`
	Quick   bool   `help:"Shorten every wait, for tests."`
	Fresh   bool   `help:"Start with no past year."`
}

const instructions = `
patrolsync is running against a fake OSM. Ctrl-C stops it and deletes its data.

  The server      %[1]s/admin/
  A scoreboard    %[1]s/board
  The API         %[1]s/docs
  The fake OSM    %[2]s/   (its totals, things to try, and ways to break it)
  For operators   %[3]s/console/ and %[3]s/metrics

Sign in, award the Eagles 5 points while OSM's reply is lost, and see them counted once:

  jar=$(mktemp); curl -sLc $jar -o /dev/null %[2]s/sign-in/4101
  csrf=$(curl -sb $jar %[1]s/api/admin/session | sed 's/.*"csrfToken":"//; s/".*//')
  curl -X POST %[2]s/break/lose-reply
  curl -b $jar -H "X-CSRF-Token: $csrf" -H 'X-Idempotency-Key: first' \
    -d '{"updates": [{"patrolId": "501", "points": 5}]}' %[1]s/api/admin/sections/9001/scores
  curl %[2]s/totals

`

// Run serves until ctx ends. It prints what to open on out.
func Run(ctx context.Context, options Options, out io.Writer, log *slog.Logger) error {
	dir, err := os.MkdirTemp("", "patrolsync-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	listener, err := httpapi.Listen("--osm-port", address(options.OSMPort))
	if err != nil {
		return err
	}
	defer listener.Close()

	fake := newFake()
	groupID := fake.Profile(osmtest.Leader).Sections[0].GroupID
	// The environment is not read, so that no setting can lead the demo to real data.
	settings := map[string]string{
		"OSM_BASE_URL": localURL(listener.Addr()), "OSM_CLIENT_ID": osmtest.ClientID, "OSM_CLIENT_SECRET": osmtest.ClientSecret,
		"LISTEN_ADDR": address(options.Port), "OPS_ADDR": address(options.OpsPort), "DATA_DIR": dir,
		"INSTANCE_ID": "demo", "INTERNAL_ADMIN_ENABLED": "true", "OSM_ALLOWED_GROUPS": strconv.FormatInt(groupID, 10),
		// Short waits, so that there is something to watch.
		"OSM_TIMEOUT": "3s", "SYNC_SETTLE": "10s", "SYNC_DEBOUNCE": "5s", "SYNC_INTERVAL_MS": "1000",
		"OUTBOX_BACKOFF_CAP_SECONDS": "10", "CACHE_TTL": "30s",
	}
	if options.Quick {
		maps.Copy(settings, map[string]string{
			"OSM_TIMEOUT": "2s", "SYNC_SETTLE": "4s", "SYNC_DEBOUNCE": "200ms", "SYNC_BURST_PAUSE": "200ms",
			"SYNC_INTERVAL_MS": "200", "OUTBOX_BACKOFF_CAP_SECONDS": "1",
		})
	}
	var cfg app.Config
	if err := cli.Load(&cfg, settings); err != nil {
		return err
	}

	// The fake outlives the server, which may be finishing a write.
	var group errgroup.Group
	fakeCtx, stopFake := context.WithCancel(context.WithoutCancel(ctx))
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var pastErr error
	err = app.Run(ctx, cfg, log, func(server app.Addresses) {
		if !options.Fresh {
			if pastErr = addPastYear(ctx, cfg.Storage.DatabaseURL, fake); pastErr != nil {
				stop()
				return
			}
		}
		handler := (&panel{Fake: fake, ServerURL: server.PublicURL, Breakages: breakages(), opsURL: localURL(server.Ops)}).handler()
		group.Go(func() error { return httpapi.Serve(fakeCtx, listener, handler, log, time.Minute, time.Second) })
		_, _ = fmt.Fprintf(out, instructions, server.PublicURL, cfg.OSM.BaseURL, localURL(server.Ops))
	})
	stopFake()
	return errors.Join(err, pastErr, group.Wait())
}

// address returns the port's loopback address, or that of any port if it is busy.
func address(port uint16) string {
	addr := "127.0.0.1:" + strconv.Itoa(int(port))
	probe, err := net.Listen("tcp", addr)
	if err != nil || probe.Close() != nil {
		return "127.0.0.1:0"
	}
	return addr
}

func localURL(addr net.Addr) string {
	return "http://localhost:" + strconv.Itoa(addr.(*net.TCPAddr).Port)
}

// unblock is the operator's half of mending a block.
func unblock(ctx context.Context, opsURL string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, opsURL+"/api/v1/osm/unblock", nil)
	if err != nil {
		return err
	}
	reply, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", reply.Status)
	}
	return nil
}
