package simulation

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/memledger"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// restore is a way for the database to go back in time.
type restore string

const (
	// announced is made while every replica is off, and followed by Quarantine. No other kind is.
	announced restore = "announced restore"
	// diskImage is made while every replica is off.
	diskImage restore = "restore of a disk image"
	// failover puts another database server under the running replicas.
	failover restore = "failover"
	// overwrite changes the data under a lone running replica, and nothing else.
	overwrite restore = "restore in place"
)

// database is the ledger and its outbox, which a restore replaces under whoever is using them.
type database struct {
	scoresync.Ledger
	outbox *queue
	// server is what the ledger gives as SectionState.Database.
	server string
	// log can replay each change, if logging is set. One that was refused is refused again.
	log     []func(scoresync.Ledger)
	logging bool
}

// queue keeps the lease tokens of a restored store apart from those of the lost one. The
// store in memory counts them from 1, whereas those of the SQL stores are random.
type queue struct {
	*memstore.Store
	prefix string
}

func (q *queue) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	claim, err := q.Store.Claim(ctx, req)
	if len(claim.Lease.Entries) > 0 {
		claim.Lease.Token = q.prefix + claim.Lease.Token
	}
	return claim, err
}

func (q *queue) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	lease.Token = strings.TrimPrefix(lease.Token, q.prefix)
	return q.Store.Renew(ctx, lease, ttl)
}

func (q *queue) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	lease.Token = strings.TrimPrefix(lease.Token, q.prefix)
	return q.Store.Finish(ctx, lease, outcomes)
}

func newDatabase() *database {
	store := memstore.New(memstore.Config{})
	return &database{Ledger: memledger.New(store, nil), outbox: &queue{store, "first "}, server: "primary"}
}

func (d *database) Section(ctx context.Context, sectionID int64) (scoresync.SectionState, error) {
	state, err := d.Ledger.Section(ctx, sectionID)
	state.Database = d.server
	return state, err
}

func (d *database) Accept(ctx context.Context, b scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	if d.logging {
		d.log = append(d.log, func(to scoresync.Ledger) { _, _ = to.Accept(context.WithoutCancel(ctx), b, awards, messages) })
	}
	return d.Ledger.Accept(ctx, b, awards, messages)
}

func (d *database) Commit(ctx context.Context, change scoresync.Change) error {
	if change.Database != "" && change.Database != d.server {
		return scoresync.ErrStale
	}
	if d.logging {
		change.Awards = slices.Clone(change.Awards)
		d.log = append(d.log, func(to scoresync.Ledger) { _ = to.Commit(context.WithoutCancel(ctx), change) })
	}
	return d.Ledger.Commit(ctx, change)
}

// prepareForRestore starts the log, and has each patrol's total recorded. Without
// one there is nothing to compare OSM's with, which the guarantee admits.
func (s *sim) prepareForRestore() {
	s.ledger.logging = true
	if s.restore != announced {
		for _, sectionID := range []int64{osmtest.Scouts, osmtest.Cubs} {
			must(s.inspector.Scores(s.ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: sectionID}))
		}
	}
}

// backUp notes how much of the ledger's log a backup holds, and plans its restore.
func (s *sim) backUp() {
	awards := s.awards()
	if slices.ContainsFunc(awards, func(a scoresync.Award) bool {
		return a.WriteID != "" && slices.ContainsFunc(awards, func(b scoresync.Award) bool { return b.WriteID == a.WriteID && b.ID != a.ID })
	}) {
		// The awards of one write get one answer, which may be true of only some if they went separately afterwards.
		return
	}
	s.note("the database is backed up")
	length := len(s.ledger.log)
	s.sending++
	s.after(s.between(0, 30*time.Second), "lose the database", func() {
		if s.restore == announced || s.restore == diskImage {
			s.switchOff(2 * time.Minute)
			if !s.turn(90*time.Second, "restore") {
				return
			}
		}
		// A write of the lost history that lands late can erase awards, which the guarantee admits.
		for s.writeMayLand() {
			if !s.turn(s.between(0, 2*time.Second), "restore") {
				return
			}
		}
		s.restoreFrom(s.ledger.log[:length])
		s.sending--
	})
}

func (s *sim) writeMayLand() bool {
	return s.elapsed() < s.lastLanding || slices.ContainsFunc(s.patrols, func(p *patrol) bool {
		open := must(s.ledger.Section(s.ctx, p.sectionID)).Patrols[p.id].Open
		return open != nil && time.Now().Before(open.SettleAt) && open.Target != s.osm.Total(p.sectionID, p.id)
	})
}

// restoreFrom replaces the database with one that has only the given changes.
func (s *sim) restoreFrom(log []func(scoresync.Ledger)) {
	s.note("the database goes back in time: %s", s.restore)
	backup := newDatabase()
	for _, replay := range log {
		replay(backup.Ledger)
	}
	s.ledger.Ledger, *s.outbox, s.ledger.logging = backup.Ledger, queue{backup.outbox.Store, "second "}, false
	if s.restore == failover {
		s.ledger.server = "standby"
	}
	// A Redis outlives a restore.
	if s.restore == announced || s.rand.IntN(2) == 0 {
		s.emptyCaches()
	}
	if s.inspector = s.newInspector(s.ledger); s.restore == announced {
		must(s.newInspector(s.mutation.wrapLedger(s.ledger)).Quarantine(s.ctx))
	}
	s.restored, s.changed, s.reached[string(s.restore)] = true, true, true
	clear(s.batches)

	applied := map[*patrol]int64{}
	for _, a := range s.awards(scoresync.StatusApplied) {
		p := s.patrol(a.PatrolID)
		applied[p] |= p.bit(a)
	}
	for _, p := range s.patrols {
		// An award that was both added and undone in the lost history has left no trace, and may be added anew.
		p.reversed, p.traceless = p.reversed&applied[p], p.reversed&^applied[p]
		p.undoAccepted, p.undecided = 0, p.undecided || s.unannounced()
	}
}

// unannounced reports whether the database has gone back in time with no Quarantine.
// What the ledger says of an award may then be wrong until OSM has been read.
func (s *sim) unannounced() bool { return s.restored && s.restore != announced }

func restores(kind restore) func(*sim) {
	return func(s *sim) {
		s.disasters, s.rates = disasters{restore: kind}, rates{}
		s.replicas = max(s.replicas, 2)
	}
}

// editSections is a mutation that changes what the ledger says of a section.
func editSections(edit func(*scoresync.SectionState)) mutation {
	return mutation{ledger: func(l scoresync.Ledger) scoresync.Ledger { return sectionEditor{l, edit} }}
}

type sectionEditor struct {
	scoresync.Ledger
	edit func(*scoresync.SectionState)
}

func (l sectionEditor) Section(ctx context.Context, sectionID int64) (scoresync.SectionState, error) {
	state, err := l.Ledger.Section(ctx, sectionID)
	l.edit(&state)
	return state, err
}

// noRebase takes a backup's totals to be the last that OSM was sent.
func noRebase(state *scoresync.SectionState) {
	for id, patrol := range state.Patrols {
		patrol.RebasedAt = state.RestoredAt
		state.Patrols[id] = patrol
	}
}

// noCheckAfterStart takes a total that has moved across a start to be an ordinary edit.
func noCheckAfterStart(state *scoresync.SectionState) {
	for id, patrol := range state.Patrols {
		patrol.CheckedIn = state.Start.Version
		state.Patrols[id] = patrol
	}
}

// noGapKept asks about the awards that are stored when a gap is found, and about no later resend.
func noGapKept(change *scoresync.Change) {
	if change.Patrol != nil {
		change.Patrol.GapUntil = time.Time{}
	}
}

// noSecondLookAtDiscards trusts that an award which was discarded before OSM was read is in no total.
func noSecondLookAtDiscards(change *scoresync.Change) {
	for i := range change.Awards {
		change.Awards[i].DiscardedIn = 0
	}
}
