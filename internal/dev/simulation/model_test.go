package simulation

import (
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// Each award to a patrol is a different power of two, and each edit in OSM adds
// editSize. So a total alone says which awards it counts and how many edits,
// with no help from the ledger. An award counted twice shows as a carry, and one
// undone twice as a borrow.
const editSize = 1 << 12

type patrol struct {
	sectionID, id int64
	// A total is start + sign*bits + edits*editSize.
	start, sign int64
	// offered has the bits of the awards that leaders have made so far.
	offered int64
	// bits and edits are what OSM held at the last check.
	bits, edits int64
	// editsMade also counts the edits that a write has overwritten.
	editsMade int64
	// undoAsked has the awards that a leader has tried to undo, undoAccepted those
	// for which one got a receipt, and reversed those that have left OSM's total again.
	undoAsked, undoAccepted, reversed int64
	// traceless has the awards that were both added and undone in a history that was lost.
	traceless int64
	// disturbed is set once a write has landed after its settle time. The total
	// may then be wrong until the leaders answer, so it is checked only at the end.
	// So it is once a reset has been committed, which the bits cannot describe.
	// harmed is set if such a write erased an award.
	disturbed, harmed bool
	// undecided is set once a write has become a conflict with no read, after
	// which nobody knows what total to show.
	undecided bool
	// exposed has the awards that had been made by the time of an edit.
	exposed int64
	// showable is each set of awards that a screen should have shown, in order.
	showable []int64
	// served has when each node last read each number of edits.
	served map[reading]time.Time
}

type reading struct {
	node  *node
	edits int64
}

func (p *patrol) decode(total int64) (bits, edits int64) {
	bits = ((total - p.start) * p.sign) & (editSize - 1)
	return bits, (total - p.start - p.sign*bits) / editSize
}

// bit returns the bit of an award, or for an undo that of the award which it undoes.
func (p *patrol) bit(a scoresync.Award) int64 { return max(a.Points, -a.Points) }

func (s *sim) patrol(id int64) *patrol {
	if i := slices.IndexFunc(s.patrols, func(p *patrol) bool { return p.id == id }); i >= 0 {
		return s.patrols[i]
	}
	return nil
}

func (s *sim) awards(statuses ...scoresync.Status) []scoresync.Award {
	return must(s.ledger.Awards(s.ctx, scoresync.Filter{Statuses: statuses}))
}

// counted reports whether the award has been added to OSM's total.
func (s *sim) counted(a scoresync.Award) bool {
	p := s.patrol(a.PatrolID)
	if a.Undoes != "" {
		return p.reversed&p.bit(a) != 0
	}
	return (p.bits|p.reversed)&p.bit(a) != 0
}

// check holds after every step that changed anything.
func (s *sim) check() {
	if !s.changed {
		return
	}
	s.changed = false
	s.noteResets()
	for _, p := range s.patrols {
		s.checkTotal(p)
	}
	s.checkLedger()
	for _, sectionID := range []int64{osmtest.Scouts, osmtest.Cubs} {
		s.checkShown(must(s.inspector.CachedScores(s.ctx, sectionID)), nil)
	}
}

// checkTotal checks that an award enters OSM's total once, and leaves only if it is undone.
func (s *sim) checkTotal(p *patrol) {
	if p.disturbed {
		return
	}
	bits, edits := p.decode(s.osm.Total(p.sectionID, p.id))
	left := p.bits &^ bits
	if left&^p.undoAsked != 0 || bits&p.reversed != 0 || bits&^p.offered != 0 {
		s.fail("an award was erased or doubled: patrol %d went from awards %b to %b", p.id, p.bits, bits)
	}
	if edits > p.edits {
		s.fail("a write raised the edits of patrol %d from %d to %d", p.id, p.edits, edits)
	}
	p.bits, p.edits, p.reversed = bits, edits, p.reversed|left
}

// checkLedger checks that what leaders are told of each award is true, and notes what screens should show.
func (s *sim) checkLedger() {
	stored, opposed, owed, leaving := map[*patrol]int64{}, map[*patrol]int64{}, map[*patrol]int64{}, map[*patrol]int64{}
	for _, a := range s.awards() {
		p := s.patrol(a.PatrolID)
		s.reached[string(a.Status)], s.reached[string(a.Reason)] = true, true
		s.checkNotFailedByOutage(a)
		s.checkBurst(a)
		if a.Correction {
			s.checkCorrection(p, a)
		}
		if a.Correction || a.Reset {
			continue
		}
		bit, seen := p.bit(a), stored
		if a.Undoes != "" {
			seen, s.reached["opposite award"] = opposed, true
		}
		if seen[p]&bit != 0 {
			s.fail("award %s was accepted twice", a.Note)
		}
		seen[p] |= bit
		if a.Undoes == "" && a.Resolution.Action == scoresync.ActionCounted {
			// An answer that stalled across the restore is true of the lost history, which had the undo too.
			p.reversed |= p.traceless & bit &^ p.bits
		}
		s.checkStatus(p, a)

		// An undo that is resent after a restore waits for a moment before it becomes a conflict.
		p.undecided = p.undecided || a.Reason == scoresync.ReasonUndecided || a.Undo.Waiting && p.reversed&bit != 0
		switch {
		case a.Status.Owed() && a.Undoes != "", a.Undo.Waiting && (a.Status.Owed() || a.Status == scoresync.StatusApplied):
			leaving[p] |= bit
		case a.Status.Owed():
			owed[p] |= bit
		}
	}
	for _, p := range s.patrols {
		if showable := (p.bits | owed[p]) &^ leaving[p]; p.showable[len(p.showable)-1] != showable {
			p.showable = append(p.showable, showable)
		}
	}
}

func (s *sim) checkStatus(p *patrol, a scoresync.Award) {
	explained := a.Reason == scoresync.ReasonEdited && (p.exposed&p.bit(a) != 0 || s.unannounced()) ||
		a.Reason == scoresync.ReasonUndecided && s.lineBack.Sub(s.lineDown) > day-time.Hour ||
		// A restart alone must ask nothing.
		a.Reason == scoresync.ReasonRestored && (s.restored || p.editsMade > 0)
	switch counted := s.counted(a); {
	case a.Status == scoresync.StatusConflict && !explained:
		s.fail("award %s is a conflict (%s) with no cause", a.Note, a.Reason)
	case p.disturbed:
	case a.Status == scoresync.StatusApplied && !counted:
		s.fail("award %s is applied but not in OSM", a.Note)
	case (a.Status == scoresync.StatusFailed || a.Status == scoresync.StatusDiscarded) && counted && (s.finished || !s.unannounced()):
		s.fail("award %s is %s but in OSM", a.Note, a.Status)
	}
}

// checkCorrection checks that leaders are asked only if a late write did harm, and that nothing is put back unasked.
func (s *sim) checkCorrection(p *patrol, a scoresync.Award) {
	discarded := slices.ContainsFunc(s.awards(scoresync.StatusDiscarded), func(a scoresync.Award) bool { return a.PatrolID == p.id })
	if s.unannounced() {
		p.disturbed = true // The lost history has ended on a watched total, and so looks like a late write.
	} else if !p.disturbed || !p.harmed && p.undoAsked == 0 && !discarded {
		s.fail("no late write did harm, but the leaders are asked: %s", a.Message())
	}
	if a.Status != scoresync.StatusConflict && a.Resolution.Action == "" {
		s.fail("a correction is %s, and nobody was asked", a.Status)
	}
}

// checkNotFailedByOutage checks that an award which has only ever met an outage outlasts 14 days of it.
func (s *sim) checkNotFailedByOutage(a scoresync.Award) {
	if s.lineIsDown() && a.CreatedAt.After(s.lineDown) && time.Since(a.CreatedAt) < 14*day &&
		a.Status == scoresync.StatusFailed && a.Reason == scoresync.ReasonUnavailable {
		s.fail("award %s failed after %s of an outage", a.Note, time.Since(a.CreatedAt))
	}
}

// checkOutageOver checks, a few minutes after the line is back, that nothing still waits for it.
// An award that has spent attempts is excused, since it may be in a backoff of its own.
func (s *sim) checkOutageOver() {
	for _, a := range s.awards(scoresync.StatusPending) {
		entry := must(s.outbox.Lookup(s.ctx, scoresync.Topic, a.MessageID))[a.MessageID]
		if !a.OutageSince.IsZero() && entry.Attempts == 0 {
			s.fail("award %s still waits, %s after the line came back", a.Note, time.Since(s.lineBack))
		}
	}
}

// checkSameBatch checks that every receipt for one request names the same batch.
func (s *sim) checkSameBatch(request string, receipt scoresync.Receipt) {
	if first, ok := s.batches[request]; ok && first != receipt.BatchID {
		s.fail("%s got the batches %s and %s", request, first, receipt.BatchID)
	}
	s.batches[request] = receipt.BatchID
}

// marks notes the present, for checkShown.
func (s *sim) marks() map[*patrol]int {
	marks := map[*patrol]int{}
	for _, p := range s.patrols {
		marks[p] = len(p.showable) - 1
	}
	return marks
}

// checkShown checks that scores were right at some instant since the marks, or are now if there are none.
func (s *sim) checkShown(scores []scoresync.Score, since map[*patrol]int) {
	if since == nil {
		since = s.marks()
	}
	for _, score := range scores {
		if p := s.patrol(score.PatrolID); p != nil && !p.disturbed && !p.undecided {
			if bits, _ := p.decode(score.Score + score.PendingDelta); !slices.Contains(p.showable[since[p]:], bits) {
				s.fail("patrol %d is shown with awards %b, and should have %b", p.id, bits, p.showable[since[p]:])
			}
		}
	}
}

// sawCall checks that a write overwrites an edit only if that came after the read
// that it builds on, which the guarantee admits, and only if that read is recent.
func (s *sim) sawCall(n *node, call osmtest.Call) {
	s.note("OSM gets %s for user %d, patrol %d, total %d: %q", call.Endpoint, call.UserID, call.PatrolID, call.Total, call.Effect)
	s.reached[string(call.Effect)] = true
	for _, p := range s.patrols {
		switch {
		case call.Endpoint == osmclient.EndpointPatrols && call.SectionID == p.sectionID:
			p.served[reading{n, p.edits}] = time.Now()
		case call.Endpoint == osmclient.EndpointSetPoints && call.PatrolID == p.id && !p.disturbed:
			// 10 s each for the reply, the read's age and the write.
			_, edits := p.decode(call.Total)
			if at, ok := p.served[reading{n, edits}]; !ok || time.Since(at) > 31*time.Second && n.pausedUntil.Before(at) {
				s.fail("a write to patrol %d builds on no recent read", p.id)
			}
		}
	}
}

// checkNotBlocked allows a second for a call that passed the guard just before the block.
func (s *sim) checkNotBlocked(n *node) {
	if !n.blockedSince.IsZero() && time.Since(n.blockedSince) > time.Second && time.Since(n.pausedUntil) > time.Second {
		s.fail("%s called OSM %s after the block", n.id, time.Since(n.blockedSince))
	}
}

// checkEnd checks that every award that a leader made is in the history, that
// OSM's total is the start, plus the edits, plus each applied award once, and
// that each undone award nets to nothing.
func (s *sim) checkEnd() {
	s.checkLedger()
	for _, p := range s.patrols {
		want, stored, net := p.start+p.edits*editSize, int64(0), map[int64]int64{}
		for _, a := range s.awards() {
			if a.PatrolID == p.id && !a.Correction && !a.Reset {
				if stored |= p.bit(a); a.Status == scoresync.StatusApplied {
					want, net[p.bit(a)] = want+a.Points, net[p.bit(a)]+a.Points
				}
			}
		}
		s.checkSeen(p)
		// A restore loses the history since its backup, so there the checks of each step must do.
		if got := s.totalOverTerms(p); !s.restored && (got != want || stored != p.offered) {
			s.fail("patrol %d ends at %d with awards %b stored, and should at %d with %b", p.id, got, stored, want, p.offered)
		}
		for bit, points := range net {
			if p.undoAccepted&bit != 0 && points != 0 {
				s.fail("award %b of patrol %d was undone, and nets to %d", bit, p.id, points)
			}
		}
	}
	if violations := s.osm.Violations(); len(violations) > 0 {
		s.fail("OSM got malformed requests: %v", violations)
	}
}
