package scoresync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// ErrNotFound means that no award has the id.
var ErrNotFound = errors.New("scoresync: no such award")

// MaxPageSize is the most awards in one page of history.
const MaxPageSize = 500

const defaultPageSize = 50

// HistoryRequest asks for a page of a section's awards.
type HistoryRequest struct {
	// UserID is who asks. The page has every leader's awards.
	UserID    int64
	SectionID int64
	// Statuses, if any, keeps only the awards that have one of them.
	Statuses []Status
	// Period, if it is set, keeps only the awards that were made in it.
	Period Period
	// SeenInOSM adds the changes of totals that were seen in OSM.
	SeenInOSM bool
	// Limit is the size of the page. The default is 50.
	Limit int
	// Cursor is the Next of the page before, or empty for the first.
	Cursor string
}

// Period is the time from From up to To, which is not part of it. A zero end is open.
type Period struct{ From, To time.Time }

// Page is awards, newest first.
type Page struct {
	Awards []Award
	// Next is the cursor of the following page. It is empty on the last.
	Next string
}

// History returns a page of a section's audit trail. An award whose opposite
// was discarded is shown with no Undo, since OSM still has it.
func (s *Service) History(ctx context.Context, req HistoryRequest) (Page, error) {
	if req.Limit < 0 || req.Limit > MaxPageSize {
		return Page{}, invalid("limit", "must be between 1 and %d", MaxPageSize)
	}
	limit := cmp.Or(req.Limit, defaultPageSize)
	before, err := parseCursor(req.Cursor)
	if err != nil {
		return Page{}, err
	}
	if _, err := s.authorize(ctx, req.UserID, req.SectionID); err != nil {
		return Page{}, err
	}
	f := Filter{SectionIDs: []int64{req.SectionID}, Statuses: req.Statuses, From: req.Period.From, To: req.Period.To, BeforeSeq: before, Limit: limit + 1}
	awards, err := s.explained(ctx, f)
	if err == nil {
		err = cmp.Or(s.followOpposites(ctx, awards), s.markUndoable(ctx, req.SectionID, awards))
	}
	if err == nil && req.SeenInOSM {
		var seen []Award
		f.SeenInOSM = true
		seen, err = s.cfg.Ledger.Awards(ctx, f)
		awards = append(awards, seen...)
		slices.SortFunc(awards, func(a, b Award) int { return cmp.Compare(b.Seq, a.Seq) })
	}
	if err != nil || len(awards) <= limit {
		return Page{Awards: awards}, err
	}
	return Page{Awards: awards[:limit], Next: strconv.FormatInt(awards[limit-1].Seq, 10)}, nil
}

// HelperAwards returns, as History would, the latest 100 awards that a helper has made in
// a section since a time. It makes no call to OSM, and checks nobody's right to the section.
func (s *Service) HelperAwards(ctx context.Context, sectionID int64, helperID string, since time.Time) ([]Award, error) {
	awards, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, HelperID: helperID, From: since, Limit: 100})
	if err != nil {
		return nil, err
	}
	return awards, cmp.Or(s.followOpposites(ctx, awards), s.markUndoable(ctx, sectionID, awards))
}

// markUndoable clears Undoable on the awards that checkUndo refuses.
func (s *Service) markUndoable(ctx context.Context, sectionID int64, awards []Award) error {
	state, err := s.section(ctx, sectionID)
	for i, a := range awards {
		awards[i].Undoable = a.Undoable && state.Term.checkUndo(a) == nil
	}
	return err
}

func parseCursor(cursor string) (seq int64, err error) {
	if cursor == "" {
		return 0, nil
	}
	if seq, err = strconv.ParseInt(cursor, 10, 64); err != nil || seq <= 0 {
		return 0, invalid("cursor", "must be the next value of an earlier page")
	}
	return seq, nil
}

// AwardsSince returns, newest first, the awards that were made at or after a time
// and are in the shown totals. It leaves out those that have been undone, undos,
// resets, corrections and changes seen in OSM. It makes no call to OSM, and checks
// nobody's right to the section.
func (s *Service) AwardsSince(ctx context.Context, sectionID int64, since time.Time) ([]Award, error) {
	awards, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, From: since})
	if err == nil {
		err = s.followOpposites(ctx, awards)
	}
	return slices.DeleteFunc(awards, func(a Award) bool {
		return a.Status != StatusApplied && !a.Status.Owed() || a.Undo.ID != "" || a.Undoes != "" || a.Reset || a.Correction
	}), err
}

// PointsSince sums, by patrol id, the awards that [Service.AwardsSince] returns.
func (s *Service) PointsSince(ctx context.Context, sectionID int64, since time.Time) (map[int64]int64, error) {
	awards, err := s.AwardsSince(ctx, sectionID, since)
	points := map[int64]int64{}
	for _, a := range awards {
		points[a.PatrolID] += a.Points
	}
	return points, err
}

// Backlog is what a leader should be told is unfinished.
type Backlog struct {
	// Owed counts the leader's own awards that are on their way.
	Owed int
	// Wait explains the award that will take longest, among the newest hundred of those.
	Wait Wait
	// NeedsAttention counts the conflicts and failures, whoever made the awards.
	NeedsAttention int
}

// Backlog sums up a leader's owed awards, and what needs an answer in the
// given sections, which the caller takes from the leader's profile.
func (s *Service) Backlog(ctx context.Context, userID int64, sectionIDs []int64) (Backlog, error) {
	own := Filter{UserID: userID, Statuses: owedStatuses(), Limit: 100}
	newest, err := s.explained(ctx, own)
	if err != nil {
		return Backlog{}, err
	}
	backlog := Backlog{Owed: len(newest), Wait: longestWait(newest)}
	if backlog.Owed == own.Limit {
		if backlog.Owed, err = s.cfg.Ledger.Count(ctx, own); err != nil {
			return Backlog{}, err
		}
	}
	if len(sectionIDs) > 0 {
		backlog.NeedsAttention, err = s.cfg.Ledger.Count(ctx, Filter{SectionIDs: sectionIDs, Statuses: attentionStatuses()})
	}
	return backlog, err
}

// Wait says why an award is not applied, and until when.
type Wait struct {
	Reason Reason
	// Until is the next try. It is zero if that is now, or depends on a person.
	Until time.Time
}

// longestWait prefers a wait for a person, then the latest time.
func longestWait(awards []Award) (longest Wait) {
	for _, a := range awards {
		if a.Status != StatusPending || a.Reason == ReasonServiceBlocked {
			return Wait{Reason: a.Reason}
		}
		if a.NextTry.After(longest.Until) || longest == (Wait{}) {
			longest = Wait{Reason: a.Reason, Until: a.NextTry}
		}
	}
	return longest
}

// explained reads awards, and adds to pending ones what their messages know.
func (s *Service) explained(ctx context.Context, f Filter) ([]Award, error) {
	awards, err := s.cfg.Ledger.Awards(ctx, f)
	if err != nil {
		return nil, err
	}
	entries, err := s.messagesOf(ctx, pick.Where(awards, func(a Award) bool { return a.Status == StatusPending }))
	if err != nil {
		return nil, err
	}
	for i, a := range awards {
		if entry, ok := entries[a.MessageID]; ok && a.Status == StatusPending {
			awards[i].Reason, awards[i].NextTry = waitOf(entry, s.now())
		}
		if a.bound() && awards[i].Reason != ReasonServiceBlocked {
			awards[i].Reason = ReasonConfirming
		}
	}
	return awards, nil
}

// Award returns one award, or ErrNotFound. It checks nobody's right to see it.
func (s *Service) Award(ctx context.Context, id string) (Award, error) {
	if !text.Storable(id) {
		return Award{}, ErrNotFound
	}
	awards, err := s.explained(ctx, Filter{IDs: []string{id}})
	if err != nil {
		return Award{}, err
	}
	if len(awards) == 0 {
		return Award{}, ErrNotFound
	}
	return awards[0], nil
}

// awardFor returns an award and the account of a leader who may change it. Another
// leader's game teams are private, so an award to one of those is ErrNotFound.
func (s *Service) awardFor(ctx context.Context, userID int64, id string) (award Award, account credentials.Account, err error) {
	if award, err = s.Award(ctx, id); err != nil {
		return award, account, err
	}
	if isGame(award.SectionID) && award.SectionID != GameSection(userID) {
		return Award{}, account, ErrNotFound
	}
	account, err = s.authorize(ctx, userID, award.SectionID)
	return award, account, err
}

func (s *Service) oldestFirst(ctx context.Context, f Filter) ([]Award, error) {
	awards, err := s.cfg.Ledger.Awards(ctx, f)
	slices.Reverse(awards)
	return awards, err
}
