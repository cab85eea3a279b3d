// Package doctor checks a deployment. It never calls OSM, whose block more calls
// could make permanent, and it creates and migrates nothing.
package doctor

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/server/internal/app/config"
	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/platform/version"
)

const writeTimeout = 15 * time.Second

type doctor struct {
	report
	cfg config.Config
}

// Run prints a line for each finding, and returns an error if any is a failure.
func Run(ctx context.Context, cfg config.Config, out io.Writer) error {
	d := &doctor{report: report{out: out}, cfg: cfg}
	d.ok("settings", "valid for patrolsync %s", version.String())
	publicURL := d.checkAddress()
	d.checkDatabase(ctx)
	d.checkRedis(ctx)
	_, err := fmt.Fprintf(out, "\nThe redirect URI to register with OSM: %s%s\n", publicURL, auth.CallbackPath)
	if d.failures > 0 {
		return fmt.Errorf("%d of the checks failed", d.failures)
	}
	return err
}

func (d *doctor) checkAddress() (publicURL string) {
	_, port, _ := net.SplitHostPort(d.cfg.HTTP.ListenAddr)
	publicURL = cmp.Or(d.cfg.HTTP.PublicURL, "http://localhost:"+port)
	u, _ := url.Parse(publicURL) // The settings have been checked.
	switch {
	case u.Scheme == "https" && len(d.cfg.HTTP.Proxies) == 0:
		d.warn("address", "TRUSTED_PROXIES is not set, so everyone behind the HTTPS proxy shares one limit on sign-ins")
	case u.Scheme == "https":
		d.ok("address", "%s", publicURL)
	case strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback():
		d.warn("address", "%s works on this machine only: set PUBLIC_URL to an https address for phones", publicURL)
	default:
		d.warn("address", "%s is not https: sessions travel in the clear, and phones cannot open the app offline", publicURL)
	}
	return publicURL
}

func (d *doctor) checkRedis(ctx context.Context) {
	if d.cfg.Storage.Redis == nil {
		d.ok("redis", "not used")
		return
	}
	client, err := rueidis.NewClient(d.cfg.Storage.RedisOptions())
	if client != nil {
		defer client.Close()
	}
	if err == nil {
		err = tryWrite(ctx, redislock.New(client, d.cfg.Storage.RedisPrefix))
	}
	if err != nil {
		d.fail("redis", "%v (check REDIS_URL)", err)
		return
	}
	d.ok("redis", "answers and takes writes")
}

// tryWrite takes a lock, which a full disk or a read-only standby refuses.
func tryWrite(ctx context.Context, locker outbox.Locker) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	_, unlock, err := locker.Lock(ctx, "doctor", writeTimeout/3)
	if err == nil {
		unlock()
	}
	return err
}
