package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// mutation takes a safeguard out, by putting a faulty store between the replicas
// and the real one. Each field is optional.
type mutation struct {
	ledger func(scoresync.Ledger) scoresync.Ledger
	// outcome rewrites what a worker tells the outbox about a message.
	outcome func(outbox.Entry, *outbox.Outcome)
	// focus turns up the faults that the safeguard is for, so that few seeds are needed.
	focus func(*sim)
}

func (m mutation) under(focus func(*sim)) mutation {
	m.focus = focus
	return m
}

func pauses(s *sim) {
	s.disasters, s.rates.pause, s.settings.Worker.Lease, s.replicas = disasters{}, 0.02, 3*time.Second, 3
}

func lostReplies(s *sim) { s.disasters, s.rates.osmFault = disasters{}, 0.25 }

func lateWrites(s *sim) { s.disasters, s.rates = disasters{veryLate: true}, rates{} }

func resets(s *sim) { s.disasters = disasters{endOfTerm: true} }

func (m mutation) wrapLedger(ledger scoresync.Ledger) scoresync.Ledger {
	if m.ledger == nil {
		return ledger
	}
	return m.ledger(ledger)
}

func (m mutation) wrapOutbox(store scoresync.Outbox) scoresync.Outbox {
	if m.outcome == nil {
		return store
	}
	return outcomeEditor{store, m.outcome}
}

type outcomeEditor struct {
	scoresync.Outbox
	edit func(outbox.Entry, *outbox.Outcome)
}

func (o outcomeEditor) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	outcomes = slices.Clone(outcomes)
	for i := range outcomes {
		o.edit(lease.Entries[i], &outcomes[i])
	}
	return o.Outbox.Finish(ctx, lease, outcomes)
}

// editCommits is a mutation that changes what is committed.
func editCommits(edit func(*scoresync.Change)) mutation {
	return mutation{ledger: func(l scoresync.Ledger) scoresync.Ledger { return commitEditor{l, edit} }}
}

type commitEditor struct {
	scoresync.Ledger
	edit func(*scoresync.Change)
}

func (l commitEditor) Commit(ctx context.Context, change scoresync.Change) error {
	if change.Patrol != nil {
		change.Patrol = new(*change.Patrol)
	}
	change.Awards, change.Added = slices.Clone(change.Awards), slices.Clone(change.Added)
	l.edit(&change)
	return l.Ledger.Commit(ctx, change)
}

// editUndone is a mutation that changes each award that is read while its undo waits.
func editUndone(edit func(*scoresync.Award)) mutation {
	return mutation{ledger: func(l scoresync.Ledger) scoresync.Ledger { return awardEditor{l, edit} }}
}

type awardEditor struct {
	scoresync.Ledger
	edit func(*scoresync.Award)
}

func (l awardEditor) Awards(ctx context.Context, filter scoresync.Filter) ([]scoresync.Award, error) {
	awards, err := l.Ledger.Awards(ctx, filter)
	for i := range awards {
		if awards[i].Undo.Waiting {
			l.edit(&awards[i])
		}
	}
	return awards, err
}

// noIntent records nothing of a write before it is sent.
func noIntent(change *scoresync.Change) {
	if change.Patrol != nil && change.Patrol.Open != nil {
		change.Patrol.Open = nil
		for i := range change.Awards {
			change.Awards[i].WriteID = ""
		}
	}
}

// noSettleWait takes every open write as settled already.
type noSettleWait struct{ scoresync.Ledger }

func (l noSettleWait) Section(ctx context.Context, sectionID int64) (scoresync.SectionState, error) {
	state, err := l.Ledger.Section(ctx, sectionID)
	for id, patrol := range state.Patrols {
		if patrol.Open != nil {
			write := *patrol.Open
			write.SettleAt, patrol.Open = state.Now.Add(-time.Second), &write
			state.Patrols[id] = patrol
		}
	}
	return state, err
}

// noVersionCheck overwrites a patrol's record whatever its version. Awards keep their own check.
type noVersionCheck struct{ scoresync.Ledger }

func (l noVersionCheck) Commit(ctx context.Context, change scoresync.Change) error {
	if change.Patrol != nil {
		patrol := *change.Patrol
		patrol.Version = must(l.Section(ctx, patrol.SectionID)).Patrols[patrol.PatrolID].Version + 1
		change.Patrol = &patrol
	}
	return l.Ledger.Commit(ctx, change)
}

// noIdempotencyIndex stores every copy of a submission.
type noIdempotencyIndex struct{ scoresync.Ledger }

func (l noIdempotencyIndex) Accept(ctx context.Context, b scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	b.Key += b.ID
	return l.Ledger.Accept(ctx, b, awards, messages)
}

// noUndoCheck makes an opposite award even if another replica or leader has just made one.
type noUndoCheck struct{ scoresync.Ledger }

func (l noUndoCheck) Commit(ctx context.Context, change scoresync.Change) error {
	err := l.Ledger.Commit(ctx, change)
	if err == nil || len(change.Undos) == 0 || len(change.Added) == 0 {
		return err
	}
	change.Undos, change.Added = nil, slices.Clone(change.Added)
	change.Added[0].ID += " again"
	return l.Ledger.Commit(ctx, change)
}

// noWaitForWrite lets an undo discard an award whose write is open.
func noWaitForWrite(a *scoresync.Award) {
	if a.Status.Owed() {
		a.WriteID = ""
	}
}

// noWaitForAnswer lets an undo take a conflict's award as applied.
func noWaitForAnswer(a *scoresync.Award) {
	if a.Status == scoresync.StatusConflict {
		a.Status = scoresync.StatusApplied
	}
}

// noWatchlist forgets a write once it is closed.
func noWatchlist(change *scoresync.Change) {
	if change.Patrol != nil {
		change.Patrol.Watchlist = nil
	}
}

// noWatchedAwards remembers a closed write's target, but not which awards it carried.
func noWatchedAwards(change *scoresync.Change) {
	if p := change.Patrol; p != nil && p.Watchlist != nil {
		p.Watchlist = &scoresync.Watchlist{Writes: slices.Clone(p.Watchlist.Writes)}
		for i := range p.Watchlist.Writes {
			p.Watchlist.Writes[i].AwardIDs = nil
		}
	}
}

// noQuestion makes a correction owed without asking.
func noQuestion(change *scoresync.Change) {
	if len(change.Added) > 0 && change.Added[0].Correction {
		change.Added[0].Status, change.Added[0].WriteID = scoresync.StatusPending, ""
	}
}

func inOutage(o *outbox.Outcome) bool {
	return o.Status == outbox.StatusPending && !o.Spent && o.Code == string(scoresync.ReasonUnavailable)
}

// spendInOutage has a failed read spend one of ten attempts.
func spendInOutage(entry outbox.Entry, o *outbox.Outcome) {
	if inOutage(o) {
		if o.Spent = true; entry.Attempts+1 >= 10 {
			o.Status, o.Reason = outbox.StatusDead, outbox.ReasonExhausted
		}
	}
}

// noLongestWait lets the wait of an outage take the next step of the backoff.
func noLongestWait(_ outbox.Entry, o *outbox.Outcome) {
	if inOutage(o) && o.Delay > 4*time.Minute {
		o.Delay *= 4
	}
}

func TestTheSimulationCatchesEachMissingSafeguard(t *testing.T) {
	for name, mutate := range map[string]mutation{
		"intent":                      editCommits(noIntent),
		"settle wait":                 {ledger: func(l scoresync.Ledger) scoresync.Ledger { return noSettleWait{l} }, focus: lostReplies},
		"version check":               {ledger: func(l scoresync.Ledger) scoresync.Ledger { return noVersionCheck{l} }, focus: pauses},
		"idempotency index":           {ledger: func(l scoresync.Ledger) scoresync.Ledger { return noIdempotencyIndex{l} }},
		"one opposite for an award":   {ledger: func(l scoresync.Ledger) scoresync.Ledger { return noUndoCheck{l} }},
		"undo waits for a write":      editUndone(noWaitForWrite),
		"undo waits for an answer":    editUndone(noWaitForAnswer).under(lostReplies),
		"watchlist":                   editCommits(noWatchlist).under(lateWrites),
		"awards of a watched write":   editCommits(noWatchedAwards).under(lateWrites),
		"question before correcting":  editCommits(noQuestion).under(lateWrites),
		"outage spends no attempt":    {outcome: spendInOutage},
		"longest wait of an outage":   {outcome: noLongestWait},
		"versions of a reset":         {ledger: func(l scoresync.Ledger) scoresync.Ledger { return noResetCheck{l} }, focus: resets},
		"no undo across a reset":      editCommits(noResetSeq).under(resets),
		"starting total of a restore": editSections(noRebase).under(restores(announced)),
		"time of the restore":         editCommits(func(change *scoresync.Change) { change.RestoredAt = time.Time{} }).under(restores(announced)),
		"check after a start":         editSections(noCheckAfterStart).under(restores(diskImage)),
		"check under a lone replica":  editSections(noCheckAfterStart).under(restores(overwrite)),
		"start after a failover":      editSections(func(state *scoresync.SectionState) { state.Database = "" }).under(restores(failover)),
		"gap kept for resends":        editCommits(noGapKept).under(restores(diskImage)),
		"second look at discards":     editCommits(noSecondLookAtDiscards).under(restores(failover)),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			const limit = 5000
			for seed := uint64(1); seed <= limit; seed++ {
				if failure := simulate(t, seed, mutate).failure; failure != nil {
					require.NoError(t, simulate(t, seed, mutation{focus: mutate.focus}).failure, "seed %d fails with the safeguard too", seed)
					t.Logf("%s: caught at seed %d: %v", name, seed, failure)
					return
				}
			}
			t.Fatalf("not caught in %d seeds", limit)
		})
	}
}
