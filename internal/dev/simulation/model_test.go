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
// with no help from the ledger, and an award counted twice shows as a carry.
const editSize = 1 << 12

type patrol struct {
	sectionID, id int64
	// A total is start + sign*bits + edits*editSize.
	start, sign int64
	// offered has the bits of the awards that leaders have made so far.
	offered int64
	// bits and edits are what OSM held at the last check.
	bits, edits int64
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

func (s *sim) patrol(id int64) *patrol {
	if i := slices.IndexFunc(s.patrols, func(p *patrol) bool { return p.id == id }); i >= 0 {
		return s.patrols[i]
	}
	return nil
}

func (s *sim) awards(statuses ...scoresync.Status) []scoresync.Award {
	return must(s.ledger.Awards(s.ctx, scoresync.Filter{Statuses: statuses}))
}

// counted reports whether OSM's total has the award.
func (s *sim) counted(a scoresync.Award) bool {
	p := s.patrol(a.PatrolID)
	return p.bits&(a.Points*p.sign) != 0
}

// check holds after every step that changed anything.
func (s *sim) check() {
	if !s.changed {
		return
	}
	s.changed = false
	for _, p := range s.patrols {
		s.checkTotal(p)
	}
	s.checkLedger()
	for _, sectionID := range []int64{osmtest.Scouts, osmtest.Cubs} {
		s.checkShown(must(s.inspector.CachedScores(s.ctx, sectionID)), nil)
	}
}

// checkTotal: an award, once in OSM, stays there and is there once.
func (s *sim) checkTotal(p *patrol) {
	bits, edits := p.decode(s.osm.Total(p.sectionID, p.id))
	if bits&p.bits != p.bits || bits&^p.offered != 0 {
		s.fail("an award was erased or doubled: patrol %d went from awards %b to %b", p.id, p.bits, bits)
	}
	if edits > p.edits {
		s.fail("a write raised the edits of patrol %d from %d to %d", p.id, p.edits, edits)
	}
	p.bits, p.edits = bits, edits
}

// checkLedger: what leaders are told of each award is true.
func (s *sim) checkLedger() {
	stored, showable := map[*patrol]int64{}, map[*patrol]int64{}
	for _, a := range s.awards() {
		p := s.patrol(a.PatrolID)
		bit, counted := a.Points*p.sign, s.counted(a)
		switch {
		case stored[p]&bit != 0:
			s.fail("award %s was accepted twice", a.Note)
		case a.Status == scoresync.StatusApplied && !counted:
			s.fail("award %s is applied but not in OSM", a.Note)
		case (a.Status == scoresync.StatusFailed || a.Status == scoresync.StatusDiscarded) && counted:
			s.fail("award %s is %s but in OSM", a.Note, a.Status)
		case a.Status == scoresync.StatusConflict && p.exposed&bit == 0:
			s.fail("award %s is a conflict with no edit in OSM", a.Note)
		}
		s.reached[string(a.Status)] = true
		if stored[p] |= bit; counted || a.Status.Owed() {
			showable[p] |= bit
		}
	}
	for _, p := range s.patrols {
		if p.showable[len(p.showable)-1] != showable[p] {
			p.showable = append(p.showable, showable[p])
		}
	}
}

// marks notes the present, for checkShown.
func (s *sim) marks() map[*patrol]int {
	marks := map[*patrol]int{}
	for _, p := range s.patrols {
		marks[p] = len(p.showable) - 1
	}
	return marks
}

// checkShown: scores were right at some instant since the marks, or are now if there are none.
func (s *sim) checkShown(scores []scoresync.Score, since map[*patrol]int) {
	if since == nil {
		since = s.marks()
	}
	for _, score := range scores {
		if p := s.patrol(score.PatrolID); p != nil {
			if bits, _ := p.decode(score.Score + score.PendingDelta); !slices.Contains(p.showable[since[p]:], bits) {
				s.fail("patrol %d is shown with awards %b, and should have %b", p.id, bits, p.showable[since[p]:])
			}
		}
	}
}

// sawCall: a write may overwrite an edit only if that came after the read that
// it builds on, which the guarantee admits, and only if that read is recent.
func (s *sim) sawCall(n *node, call osmtest.Call) {
	s.note("OSM gets %s for user %d, patrol %d, total %d: %q", call.Endpoint, call.UserID, call.PatrolID, call.Total, call.Effect)
	s.reached[string(call.Effect)] = true
	for _, p := range s.patrols {
		switch {
		case call.Endpoint == osmclient.EndpointPatrols && call.SectionID == p.sectionID:
			p.served[reading{n, p.edits}] = time.Now()
		case call.Endpoint == osmclient.EndpointSetPoints && call.PatrolID == p.id:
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

// checkEnd: every award that a leader made is in the history, and OSM's total
// is the start, plus the edits, plus each applied award once.
func (s *sim) checkEnd() {
	for _, p := range s.patrols {
		want, stored := p.start+p.edits*editSize, int64(0)
		for _, a := range s.awards() {
			if a.PatrolID == p.id {
				if stored |= a.Points * p.sign; a.Status == scoresync.StatusApplied {
					want += a.Points
				}
			}
		}
		if got := s.osm.Total(p.sectionID, p.id); got != want || stored != p.offered {
			s.fail("patrol %d ends at %d with awards %b stored, and should at %d with %b", p.id, got, stored, want, p.offered)
		}
	}
	if violations := s.osm.Violations(); len(violations) > 0 {
		s.fail("OSM got malformed requests: %v", violations)
	}
}
