// Package doctor checks an installation: once, for the doctor command, and every
// few minutes in a running server, for its heartbeat.
package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"io"
	"time"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/redisconn"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

const writeTimeout = 15 * time.Second

// Deployment is what Run, Examine and Watch need of the server's settings.
type Deployment struct {
	// PublicURL has no path. It is empty if it is not set, and leaders then open LocalURL.
	PublicURL, LocalURL string
	// CallbackPath follows the address in the redirect URI.
	CallbackPath  string
	TrustsProxies bool

	ClientID     string
	ClientSecret osmclient.Secret
	// Groups and AnyGroup are as in sdk.Config.
	Groups   []int64
	AnyGroup bool
	// Debounce is how long an award may wait by design.
	Debounce time.Duration

	DatabaseURL string
	// Migrate is tried on a database in memory, to learn which schema this release needs.
	Migrate func(context.Context, *sql.DB) error
	// Keys returns the encryption keys, or os.ErrNotExist if KeyFile is needed and missing.
	Keys    func() ([][]byte, error)
	KeyFile string

	// Redis is nil if it is not used.
	Redis       *rueidis.ClientOption
	RedisPrefix string

	// Misspelt has a warning for each variable that looks meant as a setting.
	Misspelt []string

	Backups backup.Daily
	// HeartbeatURL is empty if there is none. Whoever knows it can hide an outage, so it is never printed.
	HeartbeatURL string
}

func (d Deployment) address() string { return cmp.Or(d.PublicURL, d.LocalURL) }

func (d Deployment) redirectURI() string { return d.address() + d.CallbackPath }

type doctor struct {
	report
	cfg Deployment
	// admission is nil until storedAdmission has read it.
	admission *sdk.Admission
}

// Run prints a line for each finding, and returns an error if any is a failure
// or, when strict, a warning.
//
// Scripts run it before they start the server. So what a running server mends, or
// needs to be running for, is only a warning: a dead address, a stale backup, and
// awards that leaders must settle in the app.
//
// It creates and migrates nothing, and never calls OSM, where more calls could make a block permanent.
func Run(ctx context.Context, cfg Deployment, strict bool, out io.Writer) error {
	d := &doctor{report: report{out: out}, cfg: cfg}
	d.checkSettings(ctx)
	d.checkDatabase(ctx)
	d.checkAround(ctx, time.Now())
	_, err := fmt.Fprintf(out, "\nThe redirect URI to register with OSM: %s\n", cfg.redirectURI())
	switch {
	case d.failures > 0:
		return fmt.Errorf("%d of the checks failed", d.failures)
	case strict && len(d.problems) > 0:
		return fmt.Errorf("%d of the checks gave a warning", len(d.problems))
	}
	return err
}

func (d *doctor) checkSettings(ctx context.Context) {
	d.ok("settings", "valid for patrolsync %s", cli.Version())
	for _, warning := range d.cfg.Misspelt {
		d.warn("settings", "%s", warning)
	}
	d.checkAddress()
	d.checkReachable(ctx)
}

// checkAround checks what the server uses besides its database.
func (d *doctor) checkAround(ctx context.Context, now time.Time) {
	d.checkRedis(ctx)
	d.checkBackups(now)
	if d.cfg.HeartbeatURL == "" {
		d.print(OK, "heartbeat", "not used: set HEARTBEAT_URL to get an email when something breaks")
	} else {
		d.ok("heartbeat", "the server calls HEARTBEAT_URL every %.0f minutes while all is well", watchEvery.Minutes())
	}
}

func (d *doctor) checkBackups(now time.Time) {
	backups := d.cfg.Backups
	if _, sqlite := sqldb.SQLitePath(d.cfg.DatabaseURL); !sqlite {
		d.print(OK, "backups", "not checked: use pg_dump for Postgres")
		return
	}
	if backups.Dir == "" {
		d.warn("backups", "BACKUP_DIR is none, so the server makes none")
		d.inPlainWords("The server is set to make no daily backups of its own.", "Download a backup below now and then, or remove BACKUP_DIR=none. "+inSettings)
		return
	}
	const advice = "A running server makes one each day, or logs backup_failed"
	switch names, err := backups.List(now); {
	case err != nil:
		d.warn("backups", "BACKUP_DIR cannot be read: %v", err)
	case len(names) == 0:
		d.warn("backups", "there is none in %s. %s", backups.Dir, advice)
	// Yesterday's is enough for the first hour of a day.
	case names[len(names)-1] < backups.Name(now.Add(-time.Hour)):
		d.warn("backups", "the newest in %s is stale: %s. %s", backups.Dir, names[len(names)-1], advice)
	default:
		d.ok("backups", "%d in %s, and the newest is %s", len(names), backups.Dir, names[len(names)-1])
	}
	if backups.NearlyFull(now) {
		d.warn("backups", "the disk of %s is nearly full, so older backups must go to make room, and then none can be made. Free some space", backups.Dir)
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

func checkWrites(ctx context.Context, db *sql.DB) error {
	locker, err := sqlstore.NewLocker(ctx, db)
	if err == nil {
		err = tryWrite(ctx, locker)
	}
	if err != nil {
		return fmt.Errorf("it takes no writes: %w", err)
	}
	return nil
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
