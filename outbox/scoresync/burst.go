package scoresync

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// The awards of a burst are owed like any others, and a run only leaves them out for a
// while. So that wait has no bearing on the guarantee, even if the replicas' clocks differ.

const (
	// longestBurst is the most time whose taps share a write, so that a burst that never pauses still reaches OSM.
	longestBurst = 30 * time.Second
	// undoPause is the longest pause for opposite awards, which wait only for the rest of their burst to be undone.
	undoPause = time.Second
	// codeGathering is the error code of a message that was put off for errGathering.
	codeGathering = "gathering"
)

var errGathering = errors.New("the award waits for its burst of taps to end")

// burstKey tells bursts apart. The undos of a burst are a burst of their own.
type burstKey struct {
	userID         int64
	helperID, name string
	opposite       bool
}

func burstOf(a *Award) burstKey { return burstKey{a.UserID, a.HelperID, a.Burst, a.Undoes != ""} }

// gathering returns, by id, those of a section's owed awards that must wait for
// their burst to end, and until when. The awards are given oldest first.
func (s *Service) gathering(owed []*Award) map[string]time.Time {
	// A part is the awards of a burst that go to OSM together.
	type part struct {
		start, end time.Time
		pause      time.Duration
	}
	newest, parts := map[burstKey]*part{}, map[string]*part{}
	for _, a := range owed {
		if a.Burst == "" || !a.free() {
			continue
		}
		k := burstOf(a)
		p := newest[k]
		if p == nil || a.CreatedAt.After(p.end) || a.CreatedAt.Sub(p.start) > longestBurst {
			p = &part{start: a.CreatedAt, pause: s.cfg.BurstPause}
			if k.opposite {
				p.pause = min(p.pause, undoPause)
			}
			newest[k] = p
		}
		p.end, parts[a.ID] = latest(p.end, a.CreatedAt.Add(p.pause)), p
	}

	now, until := s.now(), map[string]time.Time{}
	for id, p := range parts {
		// A wait of over twice the pause means that a clock is wrong or has been put back.
		if left := p.end.Sub(now); left > 0 && left <= 2*p.pause {
			until[id] = p.end
		}
	}
	return until
}

// gathers reports whether the award sits out this run because its burst has not ended.
func (r *run) gathers(a *Award) bool { return a.free() && !r.gathering[a.ID].IsZero() }

// failedWith returns a failed award and those that take the same answer: the taps
// of its burst on its patrol that failed for the same reason, which a leader thinks of as one award.
func (s *Service) failedWith(ctx context.Context, award Award) ([]Award, error) {
	if award.Burst == "" {
		return []Award{award}, nil
	}
	failed, err := s.oldestFirst(ctx, Filter{SectionIDs: []int64{award.SectionID}, PatrolID: award.PatrolID, Statuses: []Status{StatusFailed}})
	failed = slices.DeleteFunc(failed, func(a Award) bool { return burstOf(&a) != burstOf(&award) || a.Reason != award.Reason })
	if err == nil && !slices.ContainsFunc(failed, func(a Award) bool { return a.ID == award.ID }) {
		err = ErrStale
	}
	return failed, err
}

// endBursts has a section's bursts written now, and waits for that as Submit does.
// It has no error to return: if it fails, they are written a few seconds later.
func (s *Service) endBursts(ctx context.Context, sectionID int64) {
	review := func(ctx context.Context, receipt *Receipt) (err error) {
		receipt.Awards, err = s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, Statuses: []Status{StatusPending}})
		return err
	}
	var pending Receipt
	if review(ctx, &pending) != nil || !slices.ContainsFunc(pending.Awards, func(a Award) bool { return a.Burst != "" }) {
		return
	}
	if s.store(ctx, Change{Messages: []outbox.Message{s.newMessage(sectionID, payload{EndBursts: true})}}) == nil {
		s.await(ctx, sectionID, &pending, review)
	}
}

func endsBursts(d outbox.Delivery) bool {
	var body payload
	return json.Unmarshal(d.Payload, &body) == nil && body.EndBursts
}
