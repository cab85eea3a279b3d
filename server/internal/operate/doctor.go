package operate

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/redisconn"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

const writeTimeout = 15 * time.Second

// Deployment is what Doctor needs of the server's settings.
type Deployment struct {
	// PublicURL has no path, and CallbackPath follows it in the redirect URI.
	PublicURL, CallbackPath string
	TrustsProxies           bool

	DatabaseURL string
	// Migrate is tried on a database in memory, to learn which schema this release needs.
	Migrate func(context.Context, *sql.DB) error
	// Keys returns the encryption keys, or os.ErrNotExist if KeyFile is needed and missing.
	Keys    func() ([][]byte, error)
	KeyFile string

	// Redis is nil if it is not used.
	Redis       *rueidis.ClientOption
	RedisPrefix string
}

type doctor struct {
	report
	cfg Deployment
}

// Doctor prints a line for each finding, and returns an error if any is a failure.
// It creates and migrates nothing, and never calls OSM, where more calls could make a block permanent.
func Doctor(ctx context.Context, cfg Deployment, out io.Writer) error {
	d := &doctor{report: report{out: out}, cfg: cfg}
	d.ok("settings", "valid for patrolsync %s", cli.Version())
	d.checkAddress()
	d.checkDatabase(ctx)
	d.checkRedis(ctx)
	_, err := fmt.Fprintf(out, "\nThe redirect URI to register with OSM: %s%s\n", cfg.PublicURL, cfg.CallbackPath)
	if d.failures > 0 {
		return fmt.Errorf("%d of the checks failed", d.failures)
	}
	return err
}

func (d *doctor) checkAddress() {
	publicURL := d.cfg.PublicURL
	u, _ := url.Parse(publicURL) // The settings have been checked.
	switch {
	case u.Scheme == "https" && !d.cfg.TrustsProxies:
		d.warn("address", "TRUSTED_PROXIES is not set, so everyone behind the HTTPS proxy shares one limit on sign-ins")
	case u.Scheme == "https":
		d.ok("address", "%s", publicURL)
	case strings.EqualFold(u.Hostname(), "localhost") || net.ParseIP(u.Hostname()).IsLoopback():
		d.warn("address", "%s works on this machine only: set PUBLIC_URL to an https address for phones", publicURL)
	default:
		d.warn("address", "%s is not https: sessions travel in the clear, and phones cannot open the app offline", publicURL)
	}
}

func (d *doctor) checkRedis(ctx context.Context) {
	if d.cfg.Redis == nil {
		d.ok("redis", "not used")
		return
	}
	client, err := redisconn.New(*d.cfg.Redis)
	if client != nil {
		defer client.Close()
	}
	if err == nil {
		err = tryWrite(ctx, redislock.New(client, d.cfg.RedisPrefix))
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
