package app

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // A container or a Windows machine may have no zone files.

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// Config is the settings of `patrolsync serve`.
type Config struct {
	OSM     OSM     `embed:"" group:"Online Scout Manager"`
	HTTP    HTTP    `embed:"" group:"HTTP"`
	Storage Storage `embed:"" group:"Storage"`
	Sync    Sync    `embed:"" group:"Syncing"`
	Cache   Cache   `embed:"" group:"Cache and OSM's budget"`

	Log cli.Log `embed:"" group:"Operations"`
	Ops cli.Ops `embed:"" group:"Operations"`

	HeartbeatURL string `setting:"HEARTBEAT_URL" group:"Operations" help:"An address to call every 5 minutes while all is well, for an uptime service."`

	// Misspelt has a warning for each variable that looks meant as a setting.
	Misspelt []string `kong:"-"`
}

// OSM says how to reach OSM.
type OSM struct {
	ClientID      string        `setting:"OSM_CLIENT_ID" help:"The id of the application registered with OSM. Required."`
	ClientSecret  string        `setting:"OSM_CLIENT_SECRET" help:"Its secret. Required."`
	BaseURL       string        `setting:"OSM_BASE_URL" default:"https://www.onlinescoutmanager.co.uk" help:"Where OSM is. Calls to it obey HTTPS_PROXY, whose proxy must never hold or repeat a request."`
	Timeout       time.Duration `setting:"OSM_TIMEOUT" default:"10s" min:"1ms" max:"5m" help:"The longest that one call may take."`
	Timezone      string        `setting:"OSM_TIMEZONE" default:"Europe/London" help:"The zone of the dates of terms, boards' schedules, exports, and times in messages to leaders."`
	AllowedGroups string        `setting:"OSM_ALLOWED_GROUPS" help:"The ids of the groups in OSM whose leaders may sign in, with commas between, or any. The default is those of the first leader to sign in. doctor lists them, and the log's group_refused has the ids of a group that was turned away."`

	Zone *time.Location `kong:"-"`
	// Groups and AnyGroup are what AllowedGroups says.
	Groups   []int64 `kong:"-"`
	AnyGroup bool    `kong:"-"`
}

// HTTP says how leaders reach the server.
type HTTP struct {
	ListenAddr      string        `setting:"LISTEN_ADDR" help:"Where to listen. The default is the port in PORT, else :8080."`
	PublicURL       string        `setting:"PUBLIC_URL" help:"The address that leaders open, with no path. With https, cookies are Secure. The default is http://localhost:<port>."`
	TrustedProxies  string        `setting:"TRUSTED_PROXIES" help:"The CIDRs or addresses whose X-Forwarded-For is believed, with commas between. Without it, everyone behind a proxy shares one limit on sign-ins and pairing codes."`
	DeviceClientIDs string        `setting:"DEVICE_CLIENT_IDS" help:"The client_ids of the boards that may pair, with commas between. The browser's board is patrolsync-web-board, the Python one patrolsync-board, and the OSM Device Adapter's scoreboard-rpi. A board names itself, so this stops only mistakes. The default is any."`
	SessionLifetime time.Duration `setting:"SESSION_LIFETIME" default:"168h" min:"2h" max:"8760h" help:"How long a leader stays signed in after they last used the server, from 2 hours to a year."`
	RequestLimits   bool          `setting:"REQUEST_LIMITS" default:"true" help:"On by default. --request-limits=false lifts the limits on request rates, for benchmarks."`

	Proxies []netip.Prefix `kong:"-"`
}

// Sync tunes the worker.
type Sync struct {
	Debounce          time.Duration `setting:"SYNC_DEBOUNCE" default:"15s" max:"24h" help:"How long background awards wait for others to share their write."`
	BurstPause        time.Duration `setting:"SYNC_BURST_PAUSE" default:"4500ms" max:"1m" help:"How long after a leader's last tap their taps are written to OSM."`
	InteractiveWait   time.Duration `setting:"SYNC_INTERACTIVE_WAIT" default:"5s" max:"5m" help:"How long an interactive submission waits for OSM."`
	Settle            time.Duration `setting:"SYNC_SETTLE" default:"60s" min:"1ms" max:"12h" help:"How long an unanswered write may still land. Must exceed OSM_TIMEOUT."`
	Coalesce          string        `setting:"SYNC_COALESCE" default:"leader" oneof:"leader section" help:"leader writes each leader's sum with their own login. section writes one sum for all, with one of their logins."`
	Concurrency       int           `setting:"SYNC_CONCURRENCY" default:"4" max:"1000" help:"Sections synced at once. 0 serves HTTP only."`
	IntervalMS        int           `setting:"SYNC_INTERVAL_MS" default:"5000" min:"1" max:"3600000" help:"The poll that backs up the worker's wake-ups."`
	LeaseSeconds      int           `setting:"OUTBOX_LEASE_SECONDS" default:"30" min:"1" max:"86400" help:"How long a crash can delay a section."`
	MaxAttempts       int           `setting:"OUTBOX_MAX_ATTEMPTS" default:"10" min:"1" max:"1000000" help:"Attempts before an award has failed. Outages, rate limits, blocks and revoked logins spend none."`
	BackoffCapSeconds int           `setting:"OUTBOX_BACKOFF_CAP_SECONDS" default:"28800" min:"1" max:"31536000" help:"The longest wait between attempts. Waits start at 2 s and grow fourfold, but stop at 5 minutes while OSM cannot be read."`
	HistoryRetention  time.Duration `setting:"HISTORY_RETENTION" default:"9600h" min:"1h" help:"How long settled awards, their idempotency keys and changes seen in OSM are kept. Saved standings are not affected."`
}

// Cache tunes how OSM's request budget is spent.
type Cache struct {
	TTL         time.Duration `setting:"CACHE_TTL" default:"5m" min:"1ms" max:"24h" help:"How long scores are fresh; 2, 3 or 6 times this as the budget runs low."`
	FallbackTTL time.Duration `setting:"CACHE_FALLBACK_TTL" default:"192h" min:"1ms" help:"How long scores are kept to show while OSM fails."`
	Caution     int           `setting:"RATE_LIMIT_CAUTION" default:"200" min:"1" help:"Requests left below which a user's budget is degraded."`
	Warning     int           `setting:"RATE_LIMIT_WARNING" default:"100" min:"1" help:"Requests left below which a warning is logged."`
	Critical    int           `setting:"RATE_LIMIT_CRITICAL" default:"20" min:"1" help:"Requests left below which an error is logged."`
}

// Check implements cli.Checker.
func (c *Config) Check(p *cli.Problems) {
	c.OSM.check(p)
	c.HTTP.check(p)
	c.Storage.check(p)
	c.Ops.Check(p)
	if u, err := url.Parse(c.HeartbeatURL); c.HeartbeatURL != "" && (err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "") {
		// The value is a secret, so the message does not quote it.
		p.Add("HEARTBEAT_URL", "must be a whole address that starts with https:// or http://")
	}
	if c.Sync.Settle <= c.OSM.Timeout {
		p.Add("SYNC_SETTLE", "is %s, and must exceed OSM_TIMEOUT, which is %s", c.Sync.Settle, c.OSM.Timeout)
	}
	if c.Cache.FallbackTTL < c.Cache.TTL {
		p.Add("CACHE_FALLBACK_TTL", "is %s, and must be at least CACHE_TTL, which is %s", c.Cache.FallbackTTL, c.Cache.TTL)
	}
	if c.Cache.Warning > c.Cache.Caution {
		p.Add("RATE_LIMIT_WARNING", "is %d, and must not exceed RATE_LIMIT_CAUTION, which is %d", c.Cache.Warning, c.Cache.Caution)
	}
	if c.Cache.Critical > c.Cache.Warning {
		p.Add("RATE_LIMIT_CRITICAL", "is %d, and must not exceed RATE_LIMIT_WARNING, which is %d", c.Cache.Critical, c.Cache.Warning)
	}
}

func (o *OSM) check(p *cli.Problems) {
	const required = "is required: register an application with OSM, or try `patrolsync demo`"
	if o.ClientID == "" {
		p.Add("OSM_CLIENT_ID", required)
	}
	if o.ClientSecret == "" {
		p.Add("OSM_CLIENT_SECRET", required)
	}
	o.BaseURL = p.Origin("OSM_BASE_URL", o.BaseURL)
	if o.AnyGroup = strings.EqualFold(o.AllowedGroups, "any"); !o.AnyGroup {
		o.checkGroups(p)
	}
	var err error
	if o.Zone, err = time.LoadLocation(o.Timezone); err != nil {
		p.Add("OSM_TIMEZONE", "is %q, and must be a zone such as Europe/London", o.Timezone)
	}
}

func (o *OSM) checkGroups(p *cli.Problems) {
	for _, item := range cli.List(o.AllowedGroups) {
		id, err := strconv.ParseInt(item, 10, 64)
		if err != nil || id <= 0 {
			p.Add("OSM_ALLOWED_GROUPS", "has %q, which is not a group's id. `patrolsync doctor` lists the ids that it has seen", item)
		}
		o.Groups = append(o.Groups, id)
	}
	if o.AllowedGroups != "" && len(o.Groups) == 0 {
		p.Add("OSM_ALLOWED_GROUPS", "names no group")
	}
}

// check leaves a blank PublicURL blank: its default needs the port that was bound.
func (h *HTTP) check(p *cli.Problems) {
	source := "LISTEN_ADDR"
	if h.ListenAddr == "" {
		source, h.ListenAddr = "PORT", ":"+cmp.Or(strings.TrimSpace(p.Getenv("PORT")), "8080")
	}
	p.Address(source, h.ListenAddr)
	if h.PublicURL != "" {
		h.PublicURL = p.Origin("PUBLIC_URL", h.PublicURL)
	}
	for _, item := range cli.List(h.TrustedProxies) {
		prefix, err := netip.ParsePrefix(item)
		if addr, addrErr := netip.ParseAddr(item); addrErr == nil {
			prefix, err = addr.Prefix(addr.BitLen())
		}
		if err != nil {
			p.Add("TRUSTED_PROXIES", "has %q, which is not a CIDR such as 10.0.0.0/8", item)
		}
		h.Proxies = append(h.Proxies, prefix)
	}
}

// Deployment returns the settings as the doctor command and the heartbeat need them.
func (c Config) Deployment() doctor.Deployment {
	_, port, _ := net.SplitHostPort(c.HTTP.ListenAddr)
	return doctor.Deployment{
		PublicURL: c.HTTP.PublicURL, LocalURL: "http://localhost:" + port, CallbackPath: signin.CallbackPath, TrustsProxies: len(c.HTTP.Proxies) > 0,
		ClientID: c.OSM.ClientID, ClientSecret: osmclient.NewSecret(c.OSM.ClientSecret),
		Groups: c.OSM.Groups, AnyGroup: c.OSM.AnyGroup, Debounce: c.Sync.Debounce,
		DatabaseURL: c.Storage.DatabaseURL, Migrate: Migrate, Keys: c.Storage.ExistingKeys, KeyFile: c.Storage.KeyFile(),
		Redis: c.Storage.Redis, RedisPrefix: c.Storage.RedisPrefix,
		Backups: backup.Daily{Dir: c.Storage.BackupDir, Zone: c.OSM.Zone}, HeartbeatURL: c.HeartbeatURL, Misspelt: c.Misspelt,
	}
}
