package relay

import (
	"cmp"
	"io"
	"log/slog"
	"net"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// Worker is the settings of the commands that deliver.
type Worker struct {
	Topic            string        `setting:"OUTBOX_TOPIC" help:"The topic to deliver. The default is the command's name."`
	Subscription     string        `setting:"OUTBOX_SUBSCRIPTION" help:"The subscription to deliver for. Each gets every message. The default is the topic's default one."`
	Since            string        `setting:"OUTBOX_SINCE" help:"Where a new subscription starts: a date, a time, an age such as 7d, or now. The default is the oldest message kept."`
	EventTypes       string        `setting:"OUTBOX_EVENT_TYPES" help:"The only event types that a new subscription takes, with commas between. The default is all."`
	Migrate          bool          `setting:"OUTBOX_MIGRATE" default:"true" help:"Create or update the tables at the start."`
	BatchSize        int           `setting:"OUTBOX_BATCH_SIZE" default:"100" min:"1" max:"10000" help:"The most messages in a batch."`
	Concurrency      int           `setting:"OUTBOX_CONCURRENCY" default:"4" min:"1" max:"1000" help:"The most batches under way at once."`
	Ordered          bool          `setting:"OUTBOX_ORDERED" default:"false" help:"Deliver each key's messages in order. It holds for the subscription until subscribe --no-ordered."`
	KeyRate          string        `setting:"OUTBOX_KEY_RATE" help:"The most messages of one key to start in any period, across all replicas, such as 5/s or 100/min. The default is no limit."`
	LeaseSeconds     int           `setting:"OUTBOX_LEASE_SECONDS" default:"30" min:"1" max:"86400" help:"The longest that a crash delays a message."`
	MaxAttempts      int           `setting:"OUTBOX_MAX_ATTEMPTS" default:"10" min:"1" max:"1000000000" help:"How many failures make a message dead."`
	BackoffInitialMS int           `setting:"OUTBOX_BACKOFF_INITIAL_MS" default:"1000" min:"1" max:"86400000" help:"The wait after a first failure, which then doubles."`
	BackoffCap       int           `setting:"OUTBOX_BACKOFF_CAP_SECONDS" default:"300" min:"1" max:"86400" help:"The longest wait after a failure."`
	PollMS           int           `setting:"SYNC_INTERVAL_MS" default:"1000" min:"1" max:"86400000" help:"How often to look for messages inserted by plain SQL."`
	Retention        time.Duration `setting:"OUTBOX_RETENTION" default:"24h" help:"How long acked messages are kept. 0 keeps them for ever."`
	Ops              cli.Ops       `embed:""`
	Log              cli.Log       `embed:""`

	since time.Time
	types []string
	rate  outbox.Rate
	// listening, if set, is told the address of the operator's listener.
	listening func(net.Addr)
}

func (w *Worker) check(p *cli.Problems, usualTopic string) {
	w.Ops.Check(p)
	w.Topic = cmp.Or(w.Topic, usualTopic)
	w.Subscription = oncall.Name(w.Subscription)
	checkName(p, "OUTBOX_TOPIC", w.Topic)
	checkName(p, "OUTBOX_SUBSCRIPTION", w.Subscription)
	w.since, w.types = parseSince(p, "OUTBOX_SINCE", w.Since), parseTypes(p, "OUTBOX_EVENT_TYPES", w.EventTypes)
	if err := w.rate.UnmarshalText([]byte(w.KeyRate)); err != nil {
		p.Add("OUTBOX_KEY_RATE", "cannot be used, since %v", err)
	}
	if w.Retention > 0 {
		w.Retention = max(w.Retention, time.Millisecond) // A worker takes no less.
	}
}

func checkName(p *cli.Problems, setting, name string) {
	if len(name) > outbox.MaxNameSize || !text.Storable(name) {
		p.Add(setting, "must be text of at most %d bytes", outbox.MaxNameSize)
	}
}

func parseSince(p *cli.Problems, setting, value string) time.Time {
	since, err := oncall.ParseSince(value, time.Now())
	if err != nil {
		p.Add(setting, "is %q, and %v", value, err)
	}
	return since
}

// parseTypes splits a list at commas and line ends. A space can be part of a type.
func parseTypes(p *cli.Problems, setting, list string) (types []string) {
	for name := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' || r == '\n' }) {
		if name = strings.TrimSpace(name); name != "" {
			checkName(p, setting, name)
			types = append(types, name)
		}
	}
	if list != "" && types == nil {
		p.Add(setting, "names no type")
	}
	return types
}

func (w Worker) logger(out io.Writer) *slog.Logger {
	return cli.NewLogger(out, w.Log).With("instance", w.Ops.InstanceID)
}

func (w Worker) config() outbox.Config {
	return outbox.Config{
		Topic: w.Topic, ID: w.Ops.InstanceID, BatchSize: w.BatchSize, Concurrency: w.Concurrency, Ordered: w.Ordered,
		Subscription: w.Subscription, Since: w.since, Types: w.types, KeyRate: w.rate,
		MaxAttempts:  w.MaxAttempts,
		Retention:    outbox.Retention{Acked: w.Retention},
		Lease:        time.Duration(w.LeaseSeconds) * time.Second,
		PollInterval: time.Duration(w.PollMS) * time.Millisecond,
		Backoff: outbox.Exponential{
			Initial: time.Duration(w.BackoffInitialMS) * time.Millisecond, Cap: time.Duration(w.BackoffCap) * time.Second,
		}.Delay,
	}
}
