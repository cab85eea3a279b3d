package scoresync

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

const (
	// blockedPause is the time between checks of the service block, which cost no call to OSM.
	blockedPause = 5 * time.Second
	// racePause is the wait after a run lost a compare-and-set to another worker or a leader.
	racePause = 250 * time.Millisecond
)

// handle is the outbox handler. The messages only say which section to sync;
// afterwards each takes its outcome from where its award stands.
func (s *Service) handle(ctx context.Context, batch []outbox.Delivery) error {
	sectionID, err := strconv.ParseInt(batch[0].Key, 10, 64)
	if err != nil {
		return outbox.Permanent(errors.New("the message's key is not a section id"))
	}
	awards, err := s.awardsOf(ctx, batch)
	if err != nil {
		return err
	}
	if err := s.revive(ctx, awards); err != nil {
		return err
	}
	r, err := s.newRun(ctx, sectionID)
	if err != nil {
		return err
	}

	r.match(awards)
	if !slices.ContainsFunc(batch, endsBursts) {
		r.gathering = s.gathering(r.awards)
	}
	if r.due(batch) && !r.reuseFailure(batch) && r.pace(ctx, batch) {
		started := s.cfg.Now()
		r.sync(ctx)
		if err := r.recordOutage(ctx); err != nil && ctx.Err() == nil {
			r.log.WarnContext(ctx, "could not record which awards wait for OSM", "event", "outage_failed", "error", err)
		}
		r.rememberFailure()
		if synced := s.cfg.Observer.Synced; synced != nil {
			synced(sectionID, s.cfg.Now().Sub(started))
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	r.adopt(s.carryOutUndos(ctx, sectionID))
	if err := r.conclude(ctx, batch); err != nil {
		r.log.WarnContext(ctx, "could not record why awards are stuck", "event", "conclude_failed", "error", err)
	}
	return r.results(batch)
}

// due reports whether the batch is a reason to read OSM. A message that outlived
// its award must not cut short the backoff or the linger of others, but any
// message is worth a look at an open write or at whether an outage is over.
func (r *run) due(batch []outbox.Delivery) bool {
	return r.inDoubt() || slices.ContainsFunc(r.awards, (*Award).inOutage) ||
		slices.ContainsFunc(batch, func(d outbox.Delivery) bool {
			a := r.delivered[d.ID]
			return a != nil && a.Status.Owed() && !r.gathers(a) || endsBursts(d)
		})
}

// revive makes pending again, in place, the failed awards whose dead messages an operator has redriven.
func (s *Service) revive(ctx context.Context, awards []Award) error {
	var revived []Award
	for i := range awards {
		if a := &awards[i]; a.Status == StatusFailed && a.MessageDead {
			a.moveTo(StatusPending, "")
			a.MessageDead = false
			revived = append(revived, *a)
		}
	}
	return s.commit(ctx, Change{Awards: revived})
}

// match fills in r.delivered. Where an award is also in r.awards it points to
// that copy, so that the message's outcome follows what the run does to it.
func (r *run) match(awards []Award) {
	r.delivered = make(map[string]*Award, len(awards))
	for i := range awards {
		r.delivered[awards[i].MessageID] = &awards[i]
	}
	for _, a := range r.awards {
		if r.delivered[a.MessageID] != nil {
			r.delivered[a.MessageID] = a
		}
	}
}

// conclude records in the ledger the awards that now need a person: the failed
// ones, and those whose leader must sign in. It also notes which of the batch's
// messages are about to go to the dead letters, for revive.
func (r *run) conclude(ctx context.Context, batch []outbox.Delivery) error {
	lastAttempt := map[string]bool{}
	for _, d := range batch {
		lastAttempt[d.ID] = d.LastAttempt
	}
	verdict := func(a *Award) (Status, Reason) {
		switch response, reason := classify(r.obstacle(a)); {
		case response == hold:
			return StatusAuthRevoked, reason
		case response == fail, response == retry && lastAttempt[a.MessageID],
			response == postpone && a.inOutage() && r.now().Sub(a.OutageSince) >= maxOutage:
			return StatusFailed, reason
		}
		return a.Status, a.Reason
	}
	stuck := pick.Where(r.awards, func(a *Award) bool {
		status, _ := verdict(a)
		return a.free() && status != a.Status
	})
	err := r.change(ctx, nil, stuck, func(next []Award) {
		for i, a := range stuck {
			next[i].moveTo(verdict(a))
		}
	})
	if err != nil {
		return err
	}

	var dying []Award
	for _, d := range batch {
		if a := r.delivered[d.ID]; a != nil && a.Status == StatusFailed {
			dying = append(dying, *a)
			dying[len(dying)-1].MessageDead = true
		}
	}
	return r.store(ctx, Change{Awards: dying})
}

// results gives each message its outcome.
func (r *run) results(batch []outbox.Delivery) outbox.Results {
	results := outbox.Results{}
	for _, d := range batch {
		if a := r.delivered[d.ID]; a != nil {
			results[d.ID] = r.outcome(a)
		}
	}

	// An open write must be checked again soon even if its own messages are in a
	// long backoff, so one message that would be acked is deferred instead.
	for _, patrolID := range r.patrolIDs() {
		watched := slices.ContainsFunc(r.awards, func(a *Award) bool {
			return a.PatrolID == patrolID && a.bound() && r.delivered[a.MessageID] != nil
		})
		if r.patrol(patrolID).Open == nil || watched {
			continue
		}
		if i := slices.IndexFunc(batch, func(d outbox.Delivery) bool { return results[d.ID] == nil }); i >= 0 {
			results[batch[i].ID] = outbox.Defer(r.nextCheck(patrolID), errOpenWrite)
		}
	}
	return results
}

func (r *run) outcome(a *Award) error {
	if a.Status == StatusFailed {
		return outbox.WithCode(string(a.Reason), outbox.Permanent(errors.New(a.Reason.Message())))
	}
	if !a.Status.Owed() {
		return nil
	}
	if r.gathers(a) {
		return outbox.WithCode(codeGathering, outbox.DeferUntil(r.gathering[a.ID], errGathering))
	}
	cause := r.obstacle(a)
	response, reason := classify(cause)
	switch {
	case response == hold && a.Status == StatusAuthRevoked:
		cause = outbox.Hold(holdReason(a.UserID), cause)
	case response == postpone:
		cause = outbox.DeferUntil(r.nextRead, cause)
	case response == wait:
		cause = r.deferral(a, reason, cause)
	}
	return outbox.WithCode(string(reason), cause)
}

func (r *run) deferral(a *Award, reason Reason, cause error) error {
	if until, limited := osmclient.RetryAt(cause); limited {
		return outbox.DeferUntil(until, cause)
	}
	if errors.Is(cause, errPaced) {
		return outbox.DeferUntil(r.paces[a.UserID].Next, cause)
	}
	switch reason {
	case ReasonConfirming:
		return outbox.Defer(r.nextCheck(a.PatrolID), cause)
	case ReasonServiceBlocked:
		return outbox.Defer(blockedPause, cause)
	}
	return outbox.Defer(racePause, cause)
}

// afterBatch runs once the outcomes are in the outbox.
func (s *Service) afterBatch(ctx context.Context, report outbox.Report) {
	held := pick.Where(report.Outcomes, func(o outbox.Outcome) bool { return o.Status == outbox.StatusHeld })
	// A leader who signed in after the run checked their login, but before the
	// hold was stored, released nothing. So the login is checked once more.
	for _, userID := range pick.Distinct(held, func(o outbox.Outcome) int64 { return heldFor(o.Reason) }) {
		if err := s.Resume(ctx, userID); err != nil {
			s.log.WarnContext(ctx, "the sweep will look at held awards", "event", "resume_failed", "user_id", userID, "error", err)
		}
	}
	retried := pick.Where(report.Outcomes, func(o outbox.Outcome) bool { return o.Spent && o.Status == outbox.StatusPending })
	if len(retried) > 0 && report.Err == nil {
		notify(s.cfg.Observer.Retried, len(retried))
	}
	if sectionID, err := strconv.ParseInt(report.Batch[0].Key, 10, 64); err == nil {
		s.runs.Fire(sectionID)
	}
}

// Topic is the outbox topic of awards. The key of a message is its section's id.
const Topic = "scores"

const lookupChunk = 500

// payload is the body of a message. One with no award only wakes its section.
type payload struct {
	AwardID string `json:"awardId,omitempty"`
	// EndBursts asks for the section's awards to be written without waiting for their bursts to end.
	EndBursts bool `json:"endBursts,omitempty"`
}

func (s *Service) newMessage(sectionID int64, body payload) outbox.Message {
	encoded, _ := json.Marshal(body) // A string and a boolean cannot fail.
	return outbox.Message{ID: s.cfg.NewID(), Topic: Topic, Key: strconv.FormatInt(sectionID, 10), Payload: encoded}
}

// attachMessage gives the award a new message, which makes any earlier one obsolete.
func (s *Service) attachMessage(a *Award) outbox.Message {
	message := s.newMessage(a.SectionID, payload{AwardID: a.ID})
	a.MessageID, a.MessageDead = message.ID, false
	return message
}

// awardsOf returns the awards whose present messages are in the batch, oldest first.
func (s *Service) awardsOf(ctx context.Context, batch []outbox.Delivery) ([]Award, error) {
	var ids []string
	delivered := make(map[string]bool, len(batch))
	for _, d := range batch {
		var body payload
		if json.Unmarshal(d.Payload, &body) == nil && body.AwardID != "" && text.Storable(body.AwardID) {
			ids, delivered[d.ID] = append(ids, body.AwardID), true
		}
	}
	if len(ids) == 0 {
		return nil, nil
	}
	awards, err := s.oldestFirst(ctx, Filter{IDs: ids})
	return pick.Where(awards, func(a Award) bool { return delivered[a.MessageID] }), err
}

// messagesOf returns the awards' messages by id. Those that are gone are absent.
func (s *Service) messagesOf(ctx context.Context, awards []Award) (map[string]outbox.Entry, error) {
	entries := make(map[string]outbox.Entry, len(awards))
	for chunk := range slices.Chunk(awards, lookupChunk) {
		found, err := s.cfg.Outbox.Lookup(ctx, Topic, messageIDs(chunk)...)
		if err != nil {
			return nil, err
		}
		maps.Copy(entries, found)
	}
	return entries, nil
}

func messageIDs(awards []Award) []string {
	ids := make([]string, len(awards))
	for i, a := range awards {
		ids[i] = a.MessageID
	}
	return ids
}

// waitOf reads from a message why its award waits and, if that is in the future, until when.
func waitOf(entry outbox.Entry, now time.Time) (reason Reason, until time.Time) {
	if entry.DueAt.After(now) {
		until = entry.DueAt
	}
	switch entry.ErrorCode {
	case outbox.ReasonLeaseExpired:
		return ReasonInternal, until
	case string(ReasonAuthRevoked):
		return "", until // The award is pending again, so its leader has signed in since.
	case codeGathering:
		return "", until
	}
	return Reason(entry.ErrorCode), until
}

const holdPrefix = string(StatusAuthRevoked) + ":"

// holdReason is what a revoked leader's messages wait for, and heldFor is its inverse.
func holdReason(userID int64) string { return holdPrefix + strconv.FormatInt(userID, 10) }

func heldFor(reason string) int64 {
	userID, _ := strconv.ParseInt(strings.TrimPrefix(reason, holdPrefix), 10, 64)
	return userID
}
