package scoresync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// The limits of a submission. Lengths are in characters.
const (
	MaxUpdates    = 100
	MaxPoints     = 1000
	MaxNoteLength = 200
	MaxKeyLength  = 255
)

// MaxAge is the greatest age of a submission or an undo. A greater one is taken
// as this, since a phone's wrong clock is no reason to refuse an award.
const MaxAge = 366 * 24 * time.Hour

// Submission is the awards of one request.
type Submission struct {
	UserID    int64
	SectionID int64
	// Helper is set if the awards are not the leader's own.
	Helper Helper
	// Key makes the submission idempotent. It belongs to the user and is
	// matched exactly, for as long as the history is kept.
	Key     string
	Updates []Update
	// Background lets the awards linger for Config.Debounce, so that more can
	// share their write, and makes Submit return without waiting for OSM.
	Background bool
	// Age is how long ago the leader made the awards. It is an age and not a
	// time because a phone's clock may be wrong. Awards that were made before
	// the section's last reset are stored as failed, for a leader to retry or discard.
	Age time.Duration
	// FirstAttemptAge is how long ago the client first sent this submission, or
	// 0 if this is the first time. A ledger that has gone back in time since then no
	// longer knows the key, though OSM may have the awards. They then become conflicts.
	FirstAttemptAge time.Duration
}

// Update asks for one award.
type Update struct {
	PatrolID int64
	Points   int64
	Note     string
}

// InvalidError reports bad input. Nothing was stored.
type InvalidError struct {
	// Field is a path such as "updates[2].points".
	Field   string
	Problem string
}

// Error implements error.
func (e *InvalidError) Error() string { return e.Field + " " + e.Problem }

func invalid(field, problem string, args ...any) error {
	return &InvalidError{Field: field, Problem: fmt.Sprintf(problem, args...)}
}

// clean returns the submission with notes trimmed, ages capped and updates of 0
// dropped, or an *InvalidError.
func (s Submission) clean() (Submission, error) {
	if err := checkKey(s.Key); err != nil {
		return s, err
	}
	if len(s.Updates) > MaxUpdates {
		return s, invalid("updates", "has %d awards, and the limit is %d", len(s.Updates), MaxUpdates)
	}
	if err := cmp.Or(s.Helper.check(), cleanAges(&s.Age, &s.FirstAttemptAge)); err != nil {
		return s, err
	}
	var kept []Update
	for i, u := range s.Updates {
		field := fmt.Sprintf("updates[%d].", i)
		u.Note = strings.TrimSpace(strings.ReplaceAll(u.Note, "\r\n", "\n"))
		switch {
		case u.PatrolID <= 0:
			return s, invalid(field+"patrolId", "must be a positive number")
		case u.Points < -MaxPoints || u.Points > MaxPoints:
			return s, invalid(field+"points", "must be between -%d and %[1]d", MaxPoints)
		case utf8.RuneCountInString(u.Note) > MaxNoteLength:
			return s, invalid(field+"note", "is longer than %d characters", MaxNoteLength)
		case !text.Storable(u.Note):
			return s, invalid(field+"note", "must be UTF-8 text with no NUL character")
		case u.Points != 0:
			kept = append(kept, u)
		}
	}
	if len(kept) == 0 {
		return s, invalid("updates", "needs at least one award whose points are not 0")
	}
	s.Updates = kept
	return s, nil
}

func checkKey(key string) error {
	if n := utf8.RuneCountInString(key); n == 0 || n > MaxKeyLength || !text.Storable(key) {
		return invalid("idempotency key", "must be text of 1 to %d characters", MaxKeyLength)
	}
	return nil
}

// cleanAges caps the ages, and rounds them to the microseconds that a ledger stores.
func cleanAges(ages ...*time.Duration) error {
	for _, age := range ages {
		if *age < 0 {
			return invalid("age", "cannot be negative")
		}
		*age = min(*age, MaxAge).Truncate(time.Microsecond)
	}
	return nil
}

// fingerprint is equal for two cleaned submissions of the same awards to the
// same section, in any order and of any age. Ledgers store it, so its recipe must not change.
func (s Submission) fingerprint() string {
	lines := make([]string, len(s.Updates))
	for i, u := range s.Updates {
		lines[i] = fmt.Sprintf("%d %d %x", u.PatrolID, u.Points, u.Note)
	}
	slices.Sort(lines)
	// Every leader's game teams count as section 0.
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%d\n%s", max(s.SectionID, 0), strings.Join(lines, "\n"))))
}

// ErrNotOwn means that a helper asked to undo an award that someone else made.
var ErrNotOwn = errors.New("scoresync: a helper can undo only their own awards")

// Helper is someone with no OSM login who acts for a leader. Their awards go to
// OSM with that leader's login, and stand in the history under their own name.
// The zero value means that the leader acts in person.
type Helper struct {
	// ID tells one of a leader's helpers from another.
	ID   string
	Name string
}

func (h Helper) check() error {
	if h != (Helper{}) && (h.ID == "" || h.Name == "" || len(h.ID) > maxNameBytes || !text.Storable(h.ID)) {
		return invalid("helper", "needs a name, and an id that is text of at most %d bytes", maxNameBytes)
	}
	return nil
}

// storedKey returns the key under which a submission is stored for its leader.
// A helper's keys are their own: they match neither the leader's nor another helper's.
func (s Submission) storedKey() string {
	if s.Helper.ID == "" {
		return s.Key
	}
	// The unit separator cannot be in an HTTP header, and so is in no leader's key.
	return s.Helper.ID + "\x1f" + s.Key
}

// ErrKeyReused means that the user has already used the key for other awards
// or another section.
var ErrKeyReused = errors.New("scoresync: the idempotency key was used for a different submission")

// Receipt is the state of a stored submission or undo.
type Receipt struct {
	// BatchID is the id of the submission or of the undo.
	BatchID string
	// Replayed is true if the submission or undo had been accepted before.
	Replayed bool
	// Awards are in the order in which they were first submitted. An undo has
	// the opposite award, or none if that is not needed or not made yet.
	Awards []Award
	// Undone is the award that an undo is about. It is nil for a submission.
	Undone *Award
	// Unapplied counts the awards that are not in OSM's total. For an undo it is
	// 1 until the award is known to net to nothing there.
	Unapplied int
	// Wait explains one of those: the one that will take longest.
	Wait Wait
}

// Submit stores the awards. It needs neither OSM nor the cache for that, and
// once it returns a Receipt they are accepted. After an error other than
// *InvalidError, ErrKeyReused or patrolcache.ErrNoAccess, repeat the call with
// the same key.
//
// Unless the submission is for the background, Submit then waits for the
// result, for Config.InteractiveWait at most. Cancelling ctx ends the wait and
// never a write.
func (s *Service) Submit(ctx context.Context, sub Submission) (Receipt, error) {
	arrived := s.now()
	sub, err := sub.clean()
	if err != nil {
		return Receipt{}, err
	}
	account, err := s.authorize(ctx, sub.UserID, sub.SectionID)
	if err != nil {
		return Receipt{}, err
	}
	batch := Batch{ID: s.cfg.NewID(), UserID: sub.UserID, Key: sub.storedKey(), Fingerprint: sub.fingerprint(), CreatedAt: arrived}
	awards := make([]Award, len(sub.Updates))
	for i, u := range sub.Updates {
		awards[i] = Award{
			ID: s.cfg.NewID(), BatchID: batch.ID, SectionID: sub.SectionID, PatrolID: u.PatrolID,
			Points: u.Points, Note: u.Note, UserID: sub.UserID,
			HelperID: sub.Helper.ID, UserName: text.Clean(cmp.Or(sub.Helper.Name, account.Name), maxNameBytes),
			CreatedAt: arrived, MadeAt: arrived.Add(-sub.Age), Undoable: true, Status: StatusPending,
		}
	}

	var stored Batch
	if isGame(sub.SectionID) {
		stored, err = s.acceptForGame(ctx, sub.UserID, batch, awards, func(change *Change) error {
			if change.Term.resetSince(sub, arrived) {
				return invalid("updates", "were given before the teams were reset, so they were not counted. Give them again if they should be.")
			}
			return nil
		})
	} else {
		stored, err = s.acceptForOSM(ctx, sub, batch, awards)
	}
	if err != nil {
		return Receipt{}, err
	}
	if stored.Fingerprint != batch.Fingerprint {
		return Receipt{}, ErrKeyReused
	}
	receipt := Receipt{BatchID: stored.ID, Replayed: stored.ID != batch.ID}
	switch {
	case receipt.Replayed:
		if err := s.review(ctx, &receipt); err != nil {
			return Receipt{}, err
		}
	case isGame(sub.SectionID):
		receipt.Awards = awards
	default:
		receipt.Awards, receipt.Unapplied, receipt.Wait = awards, len(awards), longestWait(awards)
		if sub.Background && receipt.Wait.Reason == "" {
			receipt.Wait.Until = batch.CreatedAt.Add(s.cfg.Debounce)
		}
		s.report(ctx, awards)
		notify(s.cfg.Observer.Accepted, len(awards))
	}
	if !sub.Background && receipt.Unapplied > 0 {
		s.await(ctx, sub.SectionID, &receipt, s.review)
	}
	return receipt, nil
}

// resetSince reports whether the totals were reset while a submission was on its way here.
func (t TermState) resetSince(sub Submission, arrived time.Time) bool {
	return sub.Age > 0 && arrived.Add(-sub.Age).Before(t.ResetAt)
}

// acceptForOSM stores new awards, each with the message that wakes a worker for it.
func (s *Service) acceptForOSM(ctx context.Context, sub Submission, batch Batch, awards []Award) (stored Batch, err error) {
	// Only a submission that has been delayed needs the state of its own section, which costs more to read.
	var sectionID int64
	if sub.Age > 0 || sub.FirstAttemptAge > 0 {
		sectionID = sub.SectionID
	}
	state, err := s.startedSection(ctx, sectionID)
	if err != nil {
		return stored, err
	}
	firstSent := batch.CreatedAt.Add(-sub.FirstAttemptAge)
	if !s.mayHaveTwin(firstSent, sub.FirstAttemptAge > 0) {
		firstSent = latest(firstSent, state.Start.Horizon)
	}

	names := s.patrolNames(ctx, sub.SectionID)
	var messages []outbox.Message
	for i := range awards {
		awards[i].PatrolName, awards[i].FirstSentAt = names[awards[i].PatrolID], firstSent
		// A database that has since been put back may have accepted the first attempt, and sent it to OSM.
		if sub.FirstAttemptAge > 0 && firstSent.Before(state.RestoredAt) || state.inGap(awards[i]) {
			s.quarantine(&awards[i])
			continue
		}
		if state.Term.resetSince(sub, batch.CreatedAt) {
			awards[i].moveTo(StatusFailed, ReasonBeforeReset)
			continue
		}
		message := s.attachMessage(&awards[i])
		if sub.Background {
			message.Linger = s.cfg.Debounce
		}
		messages = append(messages, message)
	}
	return s.cfg.Ledger.Accept(ctx, batch, awards, messages)
}

// await keeps the receipt up to date until nothing more can happen in time.
// It has no error to return: the awards are stored, whatever else fails.
func (s *Service) await(ctx context.Context, sectionID int64, receipt *Receipt, review func(context.Context, *Receipt) error) {
	if s.cfg.InteractiveWait == 0 {
		return
	}
	deadline := s.now().Add(s.cfg.InteractiveWait)
	ctx, cancel := context.WithTimeout(ctx, s.cfg.InteractiveWait)
	defer cancel()
	// A run in this process ends the wait at once. One on another replica is found by polling.
	poll := outbox.Exponential{Initial: 25 * time.Millisecond, Cap: 250 * time.Millisecond, Rand: noJitter}
	for n := 1; ; n++ {
		finished := s.runs.Next(sectionID)
		// A query that is cancelled costs the database a connection, so this one is left to finish.
		if review(context.WithoutCancel(ctx), receipt) != nil || !receipt.mayChangeBefore(deadline) || ctx.Err() != nil {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-finished:
		case <-time.After(poll.Delay(n)):
		}
	}
}

func noJitter() float64 { return 0 }

func (r *Receipt) mayChangeBefore(deadline time.Time) bool {
	awaited := r.Awards
	if r.Undone != nil && r.Undone.Undo.Waiting {
		awaited = []Award{*r.Undone}
	}
	return slices.ContainsFunc(awaited, func(a Award) bool {
		return a.Status == StatusPending && a.Reason != ReasonServiceBlocked && a.NextTry.Before(deadline)
	})
}

// review reads the present state of the receipt's batch.
func (s *Service) review(ctx context.Context, receipt *Receipt) error {
	awards, err := s.explained(ctx, Filter{BatchID: receipt.BatchID})
	if err != nil {
		return err
	}
	slices.Reverse(awards)
	unapplied := pick.Where(awards, func(a Award) bool { return a.Status != StatusApplied })
	receipt.Awards, receipt.Unapplied, receipt.Wait = awards, len(unapplied), longestWait(unapplied)
	return nil
}

// patrolNames returns what the cache knows, if it answers at once.
func (s *Service) patrolNames(ctx context.Context, sectionID int64) map[int64]string {
	names := map[int64]string{}
	if snapshot, ok := s.peek(ctx, sectionID); ok {
		for _, p := range snapshot.Patrols {
			names[p.ID] = text.Clean(p.Name, maxNameBytes)
		}
	}
	return names
}
