package osmtest

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// The application that a fake knows, unless its [Config] names another.
const (
	ClientID     = "osmtest-client"
	ClientSecret = "osmtest-client-secret"
)

// Texts that must never turn up in a log or a database, for tests to search for.
const (
	// TokenPrefix starts every access token, refresh token and sign-in code.
	TokenPrefix = "osmtest-token-"
	// MemberName is the first name of every member of every patrol.
	MemberName = "Privatechild"
	// EmailDomain ends every leader's address.
	EmailDomain = "@leaders.example.org"
)

// keptCalls bounds the log, for a fake that runs for days.
const keptCalls = 50_000

// Config configures a [Fake]. The zero value works.
type Config struct {
	// ClientID and ClientSecret default to the constants of those names.
	ClientID, ClientSecret string
	// RedirectURL is the registered redirect URI. The default accepts any.
	RedirectURL string
	// Owner is the user who made the application, as whom the client-credentials
	// grant acts. The default is [Leader].
	Owner int64
	// Limit is each user's requests in a Window; token calls are free. The
	// defaults are 1,000 and an hour.
	Limit  int
	Window time.Duration
	// TokenLife is how long an access token lasts. The default is an hour.
	TokenLife time.Duration
	// OtherSpelling sends the other forms that OSM is said to use: ids and
	// points of patrols as numbers, no patrols as [], and success as {}.
	OtherSpelling bool
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// Fake is one OSM. It starts empty: see [Fake.AddSample]. It is safe for
// concurrent use, also from a [Fault]'s hooks. A method that is given a user,
// section or patrol that does not exist panics, unless it says otherwise.
type Fake struct {
	cfg Config

	mu         sync.Mutex
	users      map[int64]*user
	sections   map[int64]*section
	added      map[string]Endpoint // by method and path
	codes      map[string]grant
	access     map[string]grant
	refresh    map[string]grant
	serial     int
	faults     []*Fault
	held       []Call
	calls      []Call
	counts     map[osmclient.Endpoint]int
	violations []string
}

// New returns an empty fake.
func New(cfg Config) *Fake {
	cfg.ClientID = cmp.Or(cfg.ClientID, ClientID)
	cfg.ClientSecret = cmp.Or(cfg.ClientSecret, ClientSecret)
	cfg.Owner = cmp.Or(cfg.Owner, Leader)
	cfg.Limit = cmp.Or(cfg.Limit, 1000)
	cfg.Window = cmp.Or(cfg.Window, time.Hour)
	cfg.TokenLife = cmp.Or(cfg.TokenLife, time.Hour)
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	return &Fake{
		cfg:      cfg,
		users:    map[int64]*user{},
		sections: map[int64]*section{},
		added:    map[string]Endpoint{},
		codes:    map[string]grant{},
		access:   map[string]grant{},
		refresh:  map[string]grant{},
		counts:   map[osmclient.Endpoint]int{},
	}
}

// TB is the part of testing.TB that [NewT] needs.
type TB interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// NewT is [New] for a test, which fails at its end if any request was malformed.
func NewT(tb TB, cfg Config) *Fake {
	f := New(cfg)
	tb.Cleanup(func() {
		for _, violation := range f.Violations() {
			tb.Errorf("osmtest: malformed request: %s", violation)
		}
	})
	return f
}

// Call is a well-formed request to one of the endpoints that a client calls.
type Call struct {
	At       time.Time
	Endpoint osmclient.Endpoint
	// UserID is the owner of the token or code, live or not, or 0 if it has none.
	UserID int64
	// SectionID, TermID, PatrolID and Total are 0 where the request has none.
	SectionID, TermID, PatrolID, Total int64
	// Effect is that of the fault that the call met, if any.
	Effect Effect
}

// Calls returns the calls in order of arrival, lost and refused ones too. It
// keeps at least the last 50,000.
func (f *Fake) Calls() []Call {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.calls)
}

// Count returns the number of calls to these endpoints, or to all if none is named.
func (f *Fake) Count(endpoints ...osmclient.Endpoint) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	total := 0
	for endpoint, n := range f.counts {
		if len(endpoints) == 0 || slices.Contains(endpoints, endpoint) {
			total += n
		}
	}
	return total
}

// ResetCalls empties the log and the counts.
func (f *Fake) ResetCalls() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.calls = nil
	clear(f.counts)
}

// Violations describes each malformed request so far.
func (f *Fake) Violations() []string {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.violations)
}

func (f *Fake) record(call Call) {
	if len(f.calls) == 2*keptCalls {
		f.calls = slices.Delete(f.calls, 0, keptCalls)
	}
	f.calls = append(f.calls, call)
	f.counts[call.Endpoint]++
}
