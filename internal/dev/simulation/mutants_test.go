package simulation

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// noIntent records nothing of a write before it is sent.
type noIntent struct{ scoresync.Ledger }

func (l noIntent) Commit(ctx context.Context, change scoresync.Change) error {
	if change.Patrol != nil && change.Patrol.Open != nil {
		patrol := *change.Patrol
		patrol.Open, change.Patrol, change.Awards = nil, &patrol, slices.Clone(change.Awards)
		for i := range change.Awards {
			change.Awards[i].WriteID = ""
		}
	}
	return l.Ledger.Commit(ctx, change)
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

func TestTheSimulationCatchesEachMissingSafeguard(t *testing.T) {
	for name, mutate := range map[string]mutation{
		"intent":            func(l scoresync.Ledger) scoresync.Ledger { return noIntent{l} },
		"settle wait":       func(l scoresync.Ledger) scoresync.Ledger { return noSettleWait{l} },
		"version check":     func(l scoresync.Ledger) scoresync.Ledger { return noVersionCheck{l} },
		"idempotency index": func(l scoresync.Ledger) scoresync.Ledger { return noIdempotencyIndex{l} },
	} {
		t.Run(name, func(t *testing.T) {
			const limit = 5000
			for seed := uint64(1); seed <= limit; seed++ {
				if failure := simulate(t, seed, mutate).failure; failure != nil {
					t.Logf("caught at seed %d: %v", seed, failure)
					return
				}
			}
			t.Fatalf("not caught in %d seeds", limit)
		})
	}
}
