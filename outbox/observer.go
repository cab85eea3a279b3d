package outbox

import "time"

// Observer is a set of optional functions that feed metrics. Calls may overlap.
type Observer struct {
	// Succeeded counts the messages that the handler delivered.
	Succeeded func(messages int)
	// Failed counts the messages for which it returned an error. Unless Deferred
	// is set, that includes deferrals.
	Failed func(messages int)
	// BatchLatency is how long it ran.
	BatchLatency func(latency time.Duration)
	// Deferred counts the messages that it put off by [Defer], [Pause], [PauseKey] or [Hold].
	Deferred func(messages int)
	// Dead counts those among the failed that are now dead.
	Dead func(messages int)
	// Lag is called for each delivered message, with the time since it was
	// enqueued, or since it became available if that was later.
	Lag func(lag time.Duration)
	// Claimed is called after each claim, with nil if the store answered.
	Claimed func(err error)
	// Stalled is called with 1 when a call of the handler begins to count as hanging, and with -1 when it ends. See [Worker.Health].
	Stalled func(change int)
	// LeaseLost is called for each batch whose lease ended while its handler ran.
	LeaseLost func()
	// Accept is called once, by [NewWorker], which fails with its error. It lets an
	// observer refuse a worker that it would count under another subscription's name.
	Accept func(subscription string) error
}

func (o Observer) observe(entries []Entry, outcomes []Outcome, end time.Time) {
	var succeeded, failed, deferred, dead int
	for i, outcome := range outcomes {
		switch {
		case outcome.Status == StatusAcked:
			succeeded++
			if e := &entries[i]; o.Lag != nil {
				o.Lag(max(0, min(end.Sub(e.EnqueuedAt), end.Sub(e.AvailableAt))))
			}
		case outcome.Status == StatusDead:
			failed++
			dead++
		case outcome.Spent, outcome.Error != "" && o.Deferred == nil:
			failed++
		case outcome.Error != "":
			deferred++
		}
	}
	count := func(f func(int), n int) {
		if f != nil && n > 0 {
			f(n)
		}
	}
	count(o.Succeeded, succeeded)
	count(o.Failed, failed)
	count(o.Deferred, deferred)
	count(o.Dead, dead)
}
