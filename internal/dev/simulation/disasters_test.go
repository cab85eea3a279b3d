package simulation

import (
	"time"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

const day = 24 * time.Hour

// disasters are the faults that a seed has or lacks as a whole.
type disasters struct {
	// outage cuts the line to OSM, for minutes or for days.
	outage bool
	// veryLate has OSM apply some writes after their settle time.
	veryLate bool
	// restore, if it is set, puts the database back to a backup.
	restore restore
	// endOfTerm has leaders reset the totals.
	endOfTerm bool
}

// cutLine starts an outage. Replicas that poll for days make a run slow, so in
// most of the long outages they are switched off for the middle of it.
func (s *sim) cutLine() {
	longest := oneOf(s, time.Hour, 3*day, 3*day, 16*day)
	if s.veryLate {
		// A day's outage makes a conflict, which after a late write may have no true answer.
		longest = day / 2
	}
	on, off := s.between(time.Minute, 15*time.Minute), s.between(0, longest)
	if s.rand.IntN(300) == 0 {
		on, off = min(longest, s.between(day, 2*day)), 0
		s.reached["a long outage with the replicas running"] = true
	}
	s.lineDown, s.lineBack = time.Now(), time.Now().Add(on+off+s.between(0, 3*time.Minute))
	s.reached["outage of days"] = on+off > day
	s.note("the line is down for %s", time.Until(s.lineBack))
	s.after(on, "switch off", func() { s.switchOff(off) })
	s.after(time.Until(s.lineBack)+7*time.Minute, "outage over", s.checkOutageOver)
}

func (s *sim) lineIsDown() bool { return time.Now().Before(s.lineBack) }

// switchOff stops every replica for at least the given time.
func (s *sim) switchOff(length time.Duration) {
	s.note("every replica is off for %s", length)
	s.offUntil = time.Now().Add(length)
	for _, n := range s.nodes {
		if !n.dead.Load() {
			s.crash(n)
		}
	}
}

// landVeryLate applies a write some time after it has been given up for lost.
func (s *sim) landVeryLate(call osmtest.Call) {
	delay := time.Minute + s.between(0, oneOf(s, 10*time.Second, time.Minute, 10*time.Minute))
	s.lastLanding = max(s.lastLanding, s.elapsed()+delay+time.Second)
	s.after(delay, "land very late", func() {
		p := s.patrol(call.PatrolID)
		s.note("the write of %d to patrol %d lands after its settle time", call.Total, p.id)
		p.disturbed = true
		s.land(func() { s.osm.SetTotal(p.sectionID, p.id, call.Total) })
		s.reached["very late write"] = true
	})
}

// land applies delayed writes, and notes the patrols from which they erase an award.
// After a very late write a timely one can do that too: if both have one target, the
// first is taken for the second, and later awards go ahead before the second has landed.
func (s *sim) land(apply func()) {
	had := map[*patrol]int64{}
	for _, p := range s.patrols {
		had[p], _ = p.decode(s.osm.Total(p.sectionID, p.id))
	}
	apply()
	for _, p := range s.patrols {
		has, _ := p.decode(s.osm.Total(p.sectionID, p.id))
		p.harmed = p.harmed || had[p]&^has != 0
	}
}
