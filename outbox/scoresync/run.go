package scoresync

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// recentAwards is how far back a run looks for a login to decide a write with.
const recentAwards = 200

// run is one pass of the worker over a section: read OSM, decide the open
// writes, write what is owed. Its view of the ledger may be out of date at any
// moment, which is safe because every change is a compare-and-set.
type run struct {
	*Service
	sectionID int64
	log       *slog.Logger

	// awards are those that were owed at the start, oldest first. Each is either
	// bound, which is to be part of an open write, or free to join a new one.
	awards []*Award
	// delivered has, by message id, the awards that the batch is about.
	delivered map[string]*Award
	// ledger was read between askedAt and notedAt, before totals.
	ledger           SectionState
	askedAt, notedAt time.Time
	// generation is that of the service's marks when ledger was read.
	generation int64
	// totals is what OSM showed at readAt, and what this run has written since.
	totals map[int64]osmclient.Patrol
	readAt time.Time
	// writesSinceRead counts the writes since readAt. If writesPerRead is not 0, that many may share a read.
	writesSinceRead, writesPerRead int
	// paces has, by user id, the pace of each login that is owed something.
	paces map[int64]ratelimit.Pace
	// gathering has, by id, the awards that wait for their burst to end, and until when.
	gathering map[string]time.Time
	// checking says that the batch asks for a look at the section, and not only for new awards to be written.
	checking bool
	// nextRead is when to try again if OSM could not be read.
	nextRead time.Time
	// sent has the ids of the writes that this run made.
	sent map[string]bool

	// What keeps the whole section, a leader or an award from going further in this run.
	sectionErr error
	leaderErr  map[int64]error
	awardErr   map[string]error
	// writeErr is the last error of a write that found OSM unavailable.
	writeErr error
}

func (s *Service) newRun(ctx context.Context, sectionID int64) (*run, error) {
	r := &run{
		Service: s, sectionID: sectionID, log: s.log.With("section_id", sectionID),
		sent: map[string]bool{}, leaderErr: map[int64]error{}, awardErr: map[string]error{},
	}
	if _, err := r.noteVersions(ctx); err != nil {
		return nil, err
	}
	owed, err := s.oldestFirst(ctx, Filter{SectionIDs: []int64{sectionID}, Statuses: owedStatuses()})
	for i := range owed {
		r.awards = append(r.awards, &owed[i])
	}
	return r, err
}

// noteVersions reads the section's state from the ledger into the run. The cache
// calls it just before it reads OSM, and stores the versions with the snapshot.
func (r *run) noteVersions(ctx context.Context) (map[int64]int64, error) {
	askedAt := r.cfg.Now()
	ledger, err := r.startedSection(ctx, r.sectionID)
	if err != nil {
		return nil, err
	}
	r.ledger, r.askedAt, r.notedAt = ledger, askedAt, r.cfg.Now()
	r.generation = r.starts.marks.Generation()
	return ledger.versions(), nil
}

// sync does all that can be done for the section now.
func (r *run) sync(ctx context.Context) {
	read := r.read(ctx)
	for _, patrolID := range r.patrolIDs() {
		if err := r.decide(ctx, patrolID, read); err != nil {
			r.log.WarnContext(ctx, "an open write stays open", "event", "close_failed", "patrol_id", patrolID, "error", err)
		}
	}
	if !read {
		return
	}
	_ = r.observe(ctx) // Its errors are in awardErr too.
	r.planReads(ctx)
	// Each patrol that the batch has a message for gets a try. The section's
	// other awards go too, unless a write has just found OSM unavailable.
	own := pick.Distinct(pick.Where(r.awards, func(a *Award) bool { return r.delivered[a.MessageID] != nil }), patrolOf)
	for _, patrolID := range own {
		r.apply(ctx, patrolID)
	}
	for _, patrolID := range r.patrolIDs() {
		if r.writeErr != nil {
			r.sectionErr = cmp.Or(r.sectionErr, r.writeErr)
			return
		}
		r.apply(ctx, patrolID)
	}
}

// observe records in the ledger what the run's read shows. A patrol for which
// that fails is not written to in this run.
func (r *run) observe(ctx context.Context) error {
	var errs []error
	for _, patrolID := range slices.Sorted(maps.Keys(r.totals)) {
		if err := r.observePatrol(ctx, patrolID); err != nil {
			errs = append(errs, err)
			for _, a := range pick.Where(r.awards, func(a *Award) bool { return a.PatrolID == patrolID }) {
				r.awardErr[a.ID] = err
			}
		}
	}
	return errors.Join(errs...)
}

func (r *run) observePatrol(ctx context.Context, patrolID int64) error {
	change, err := r.reconcile(ctx, r.ledger, r.sighting(patrolID))
	if change.Patrol != nil {
		r.ledger.Patrols[patrolID] = *change.Patrol
		r.adopt(change.Awards)
	}
	return err
}

func (r *run) sighting(patrolID int64) sighting {
	return sighting{Patrol: r.totals[patrolID], readAt: r.readAt}
}

// adopt brings the run's copies of awards up to date with changes that were committed.
func (r *run) adopt(changed []Award) {
	byID := make(map[string]Award, len(changed))
	for _, a := range changed {
		byID[a.ID] = a
	}
	for _, a := range slices.AppendSeq(slices.Clone(r.awards), maps.Values(r.delivered)) {
		if next, ok := byID[a.ID]; ok {
			*a = next
		}
	}
}

func patrolOf(a *Award) int64 { return a.PatrolID }
func userOf(a *Award) int64   { return a.UserID }

// read notes the versions and then reads the section, with the first login
// that OSM accepts. It reports whether it did; if not, totals is empty.
func (r *run) read(ctx context.Context) bool {
	r.totals, r.writesSinceRead = nil, 0
	for _, userID := range r.readers(ctx) {
		if !r.mayRead(userID) || !r.ready(ctx, userID, osmclient.EndpointPatrols) {
			continue
		}
		err := r.readAs(ctx, userID)
		if personal(err) {
			r.leaderErr[userID] = asOutage(err)
			continue
		}
		if err != nil {
			r.sectionErr = asOutage(err)
		}
		return err == nil
	}
	return false
}

// readAs is read with one leader's login.
func (r *run) readAs(ctx context.Context, userID int64) error {
	reading, err := r.cfg.Cache.Read(ctx, userID, r.sectionID, r.noteVersions)
	if err == nil {
		err = r.followTerm(ctx, &r.ledger, reading)
	}
	if err != nil {
		return err
	}
	r.totals, r.readAt = make(map[int64]osmclient.Patrol, len(reading.Patrols)), reading.RepliedAt
	for _, p := range reading.Patrols {
		r.totals[p.ID] = p
	}
	return nil
}

// readers lists the leaders who are owed something. An open write adds those
// who awarded or looked lately, so that one absent leader cannot hold up a patrol.
func (r *run) readers(ctx context.Context) []int64 {
	userIDs := pick.Distinct(r.awards, userOf)
	if !r.inDoubt() {
		return userIDs
	}
	recent, err := r.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{r.sectionID}, Limit: recentAwards})
	if err != nil {
		r.log.WarnContext(ctx, "could not look for other leaders", "event", "history_failed", "error", err)
	}
	if snapshot, ok := r.peek(ctx, r.sectionID); ok {
		userIDs = append(userIDs, snapshot.ReadBy)
	}
	for _, a := range recent {
		userIDs = append(userIDs, a.UserID)
	}
	return pick.Distinct(userIDs, func(id int64) int64 { return id })
}

// ready reports whether a call with the leader's login would go out now.
func (r *run) ready(ctx context.Context, userID int64, endpoint osmclient.Endpoint) bool {
	if r.leaderErr[userID] != nil {
		return false
	}
	err := r.cfg.OSM.Check(ctx, userID, endpoint)
	if err == nil {
		_, err = r.cfg.Credentials.Auth(ctx, userID)
	}
	r.leaderErr[userID] = asOutage(err)
	return err == nil
}

// obstacle returns what keeps an owed award from being applied in this run.
func (r *run) obstacle(a *Award) error {
	if r.gathers(a) {
		return errGathering
	}
	err := cmp.Or(r.awardErr[a.ID], r.leaderErr[a.UserID], r.sectionErr)
	if a.bound() && !errors.Is(err, osmclient.ErrBlocked) {
		return errOpenWrite
	}
	if err == nil && r.paced(a.UserID) {
		return errPaced
	}
	if r.patrol(a.PatrolID).Open != nil && r.awardErr[a.ID] == nil {
		// It could not have been written anyway, so it spends no attempt.
		if response, _ := classify(err); err == nil || response == retry || response == postpone {
			return errOpenWrite
		}
	}
	// With no error of its own, the award was not reached or changed under the run.
	return cmp.Or(err, ErrStale)
}

// inDoubt reports whether the section has an open write.
func (r *run) inDoubt() bool { return slices.ContainsFunc(r.awards, (*Award).bound) }

func (r *run) patrolIDs() []int64 {
	return pick.Distinct(r.awards, patrolOf)
}

func (r *run) patrol(id int64) PatrolState { return r.ledger.patrol(id) }

// patrol returns a patrol's record, which has version 0 if none is stored.
func (s SectionState) patrol(id int64) PatrolState {
	p := s.Patrols[id]
	p.SectionID, p.PatrolID = s.Term.SectionID, id
	return p
}

// change commits an edit of awards, with the next state of their patrol if
// that is not nil. The run's own view changes only if the commit succeeds.
func (r *run) change(ctx context.Context, patrol *PatrolState, awards []*Award, edit func([]Award)) error {
	return r.changeWith(ctx, Change{Patrol: patrol}, awards, edit)
}

// changeWith is change for a commit that holds more than the patrol and the awards.
func (r *run) changeWith(ctx context.Context, change Change, awards []*Award, edit func([]Award)) error {
	if r.generation != r.starts.marks.Generation() {
		return ErrStale // The ledger has gone back, and its versions may be reached a second time.
	}
	next := make([]Award, len(awards))
	for i, a := range awards {
		next[i] = *a
		if seen, ok := r.totals[a.PatrolID]; ok {
			next[i].PatrolName = text.Clean(seen.Name, maxNameBytes)
		}
	}
	edit(next)
	change.Awards, change.Database = append(next, change.Awards...), r.ledger.Database
	if err := r.commit(ctx, change); err != nil {
		return err
	}
	for i, a := range awards {
		*a = change.Awards[i]
	}
	if others := change.Awards[len(awards):]; len(others) > 0 {
		r.adopt(others)
	}
	if patrol := change.Patrol; patrol != nil {
		r.ledger.Patrols[patrol.PatrolID] = *patrol
	}
	return nil
}

// next returns the state that follows p.
func (p PatrolState) next(lastTotal int64, open *Write) *PatrolState {
	p.Version, p.LastTotal, p.Open = p.Version+1, lastTotal, open
	return &p
}
