package simulation

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

var leaders = []int64{osmtest.Leader, osmtest.OtherLeader}

// plan scatters what people do over the storm, in clusters so that it collides.
func (s *sim) plan() {
	moments := []time.Duration{s.between(0, storm/2), s.between(0, storm/2)}
	scatter := func(least, most int, label string, act func()) {
		for i := range least + s.rand.IntN(most-least+1) {
			spread := oneOf(s, 50*time.Millisecond, 5*time.Second, storm/2)
			s.after(oneOf(s, moments...)+s.between(0, spread), fmt.Sprint(label, i), act)
		}
	}
	scatter(3, 7, "award", s.award)
	scatter(1, 3, "view", s.view)
	scatter(0, 4, "undo", s.undo)
	if !s.veryLate && !s.endOfTerm {
		// An edit that follows a late write hides it, which the guarantee admits.
		scatter(0, 2, "edit", func() { s.edit(oneOf(s, s.patrols...)) })
	}
	if s.outage {
		scatter(1, 1, "outage", s.cutLine)
	}
	if s.endOfTerm {
		scatter(1, 3, "end of term", s.endTerm)
	}
	if s.restore != "" {
		scatter(1, 1, "backup", s.backUp)
	}
	scatter(0, 2, "mishap", s.mishap)
	scatter(0, 3, "mend", s.mend)
	s.after(storm, "finish", s.finish)
}

func (s *sim) anyLeaderOf(sectionID int64) int64 {
	if sectionID == osmtest.Cubs {
		return osmtest.Leader
	}
	return oneOf(s, leaders...)
}

// award makes a submission, which the phone may send more than once at a time.
func (s *sim) award() {
	sectionID := oneOf(s, s.patrols...).sectionID
	s.submissions++
	sub := scoresync.Submission{UserID: s.anyLeaderOf(sectionID), SectionID: sectionID, Key: fmt.Sprint(s.submissions), Background: s.chance(0.3)}
	sub.Burst = oneOf(s, "", "", "one", "two")
	for len(sub.Updates) == 0 {
		for _, p := range s.patrols {
			if p.sectionID == sectionID && s.rand.IntN(3) > 0 {
				bit := int64(1) << bits.Len64(uint64(p.offered))
				p.offered |= bit
				sub.Updates = append(sub.Updates, scoresync.Update{PatrolID: p.id, Points: p.sign * bit, Note: fmt.Sprintf("%d/%b", p.id, bit)})
			}
		}
	}
	made := time.Now()
	var first time.Time
	for i := range oneOf(s, 1, 1, 2) {
		s.sending++
		label := fmt.Sprint("send ", sub.Key, ".", i)
		s.after(s.between(0, oneOf(s, time.Millisecond, 5*time.Second)), label, func() {
			first = cmp.Or(first, time.Now())
			s.deliver(label, func(n *node) (scoresync.Receipt, error) {
				sub.Age, sub.FirstAttemptAge = time.Since(made), time.Since(first)
				return n.Submit(n.on(label), sub)
			}, func(receipt scoresync.Receipt) { s.checkSameBatch("key "+sub.Key, receipt) })
		})
	}
}

// deliver repeats a request on one replica after another until the phone has a receipt.
func (s *sim) deliver(label string, request func(*node) (scoresync.Receipt, error), accepted func(scoresync.Receipt)) {
	for {
		n, pause := oneOf(s, s.nodes...), s.between(time.Second, 10*time.Second)
		restoredBefore := s.restored
		receipt, err := request(n)
		if !s.turn(0, label) {
			return
		}
		if err == nil && !n.dead.Load() && s.restored == restoredBefore {
			accepted(receipt)
			if s.restore == "" || !s.chance(0.5) {
				s.sending--
				return
			}
			pause *= 5 // The receipt is lost on its way to the phone, so the request may span the restore.
		}
		if !s.turn(max(0, time.Until(s.offUntil))+pause, label) {
			return
		}
	}
}

func (s *sim) view() {
	n, sectionID, since := oneOf(s, s.nodes...), oneOf(s, s.patrols...).sectionID, s.marks()
	label := fmt.Sprint("view ", s.elapsed())
	scores, err := n.Scores(n.on(label), patrolcache.Request{UserID: s.anyLeaderOf(sectionID), SectionID: sectionID, Refresh: s.chance(0.5)})
	if s.turn(0, label) && err == nil {
		s.checkShown(scores.Patrols, since)
	}
}

// edit changes a total on OSM's own site. It never lands on a total that a
// write started from or sent, which the guarantee admits it cannot see.
func (s *sim) edit(p *patrol) {
	s.note("someone edits patrol %d in OSM", p.id)
	s.osm.SetTotal(p.sectionID, p.id, s.osm.Total(p.sectionID, p.id)+editSize)
	p.edits, p.editsMade, p.exposed = p.edits+1, p.editsMade+1, p.offered
}

func (s *sim) mishap() {
	switch userID := oneOf(s, leaders...); s.rand.IntN(4) {
	case 0:
		s.note("user %d is revoked", userID)
		s.osm.Revoke(userID)
	case 1:
		s.note("the tokens of user %d die", userID)
		s.osm.ExpireTokens(userID)
	case 2:
		s.note("user %d has little budget left", userID)
		s.osm.SetRemaining(userID, s.rand.IntN(oneOf(s, 3, 40)))
	default:
		s.note("the caches and locks are emptied")
		s.emptyCaches()
	}
}

func (s *sim) emptyCaches() { *s.values, s.limits = volatile{memkv.New(nil)}, memlimit.New(nil) }

// mend does what only a person can: lift the block, sign in, and answer truthfully.
func (s *sim) mend() {
	n := oneOf(s, s.nodes...)
	var chores []func()
	if _, blocked, _ := s.blocks.Get(s.ctx); blocked {
		s.note("the operator lifts the block")
		_ = s.blocks.Clear(s.ctx)
		for _, n := range s.nodes {
			n.blockedSince = time.Time{}
		}
	}
	if s.chance(0.3) {
		s.note("the operator redrives %d messages", must(s.outbox.RedriveAll(s.ctx, scoresync.Topic)))
	}
	for _, userID := range leaders {
		if must(s.logins.Get(s.ctx, userID)).Revoked {
			token, profile := s.osm.Token(userID), s.osm.Profile(userID)
			chores = append(chores, func() { _ = n.logins.SignIn(n.ctx, token, profile) })
		}
	}
	for _, a := range s.awards(scoresync.StatusConflict, scoresync.StatusFailed) {
		if a.CanUndo() && s.rand.IntN(5) == 0 {
			s.undoAward(a)
			continue
		}
		answer := scoresync.Resolution{Action: scoresync.ActionRetry, WriteID: a.WriteID, Reason: a.Reason, UserID: s.anyLeaderOf(a.SectionID)}
		switch {
		case a.Correction: // They always put the points back, so that the total must end right.
		case a.Status == scoresync.StatusConflict && s.counted(a):
			answer.Action = scoresync.ActionCounted
		case a.Status == scoresync.StatusFailed && s.rand.IntN(4) == 0:
			chores = append(chores, func() { _, _ = n.RetryFailed(n.on("retry all "+a.ID), answer.UserID, a.SectionID) })
			continue
		case a.Status == scoresync.StatusFailed && a.Undoes == "" && !a.Reset:
			answer.Action = oneOf(s, scoresync.ActionRetry, scoresync.ActionDiscard)
		}
		chores = append(chores, func() { _, _ = n.Resolve(n.on("answer "+a.ID), a.ID, answer) })
	}
	for i, chore := range chores {
		s.after(s.between(1, time.Second), fmt.Sprint("chore ", i), chore)
	}
}

// finish keeps mending after the storm until every award has come to rest.
func (s *sim) finish() {
	if !s.turn(max(0, time.Until(s.lineBack)), "finish") {
		return
	}
	// Only a read can notice a late write or a restore, so someone must look after the last.
	deadline, looked := time.Now().Add(2*time.Hour), !s.veryLate && s.restore == ""
	for !s.atRest() || !looked {
		if time.Now().After(deadline) {
			s.fail("two hours after the last fault, %d requests and %d awards have not come to rest", s.sending, len(s.unsettled()))
			return
		}
		if s.mend(); s.atRest() {
			looked = s.refresh(osmtest.Scouts) && s.refresh(osmtest.Cubs)
		}
		if !s.turn(s.between(10*time.Second, 30*time.Second), "finish") {
			return
		}
	}
	s.finished = true
	s.checkEnd()
}

func (s *sim) atRest() bool {
	return s.sending == 0 && len(s.unsettled()) == 0 && s.elapsed() >= s.lastLanding
}

func (s *sim) unsettled() []scoresync.Award {
	return slices.DeleteFunc(s.awards(), func(a scoresync.Award) bool {
		return (a.Status == scoresync.StatusApplied || a.Status == scoresync.StatusDiscarded) && !a.Undo.Waiting
	})
}

// refresh asks for a read of the section, and reports whether it got one.
func (s *sim) refresh(sectionID int64) bool {
	n := oneOf(s, s.nodes...)
	scores, err := n.Scores(n.on("refresh"), patrolcache.Request{UserID: osmtest.Leader, SectionID: sectionID, Refresh: true})
	return s.turn(0, "refreshed") && err == nil && !n.dead.Load() && scores.NotRefreshed == ""
}
