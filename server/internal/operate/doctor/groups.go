package doctor

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
)

// reportAllowed says who may sign in, and returns their groups if it is not everyone.
func (d *doctor) reportAllowed(ctx context.Context, db *sql.DB) (groups []int64, err error) {
	if groups = d.cfg.Groups; len(groups) == 0 && !d.cfg.AnyGroup {
		var admission sdk.Admission
		admission, err = d.storedAdmission(ctx, db)
		groups = admission.Groups
	}
	switch {
	case err != nil:
	case d.cfg.AnyGroup:
		d.ok("groups", "any OSM user may sign in, as OSM_ALLOWED_GROUPS asks")
	case len(groups) == 0:
		d.ok("groups", "the server takes the groups that have used it, or else those of the first leader to sign in, and turns others away")
	default:
		d.ok("groups", "only the leaders of %v may sign in", groups)
	}
	return groups, err
}

// storedAdmission reads who may sign in once, so that all the checks of a run agree.
func (d *doctor) storedAdmission(ctx context.Context, db *sql.DB) (sdk.Admission, error) {
	if d.admission != nil {
		return *d.admission, nil
	}
	stored, err := sdk.StoredGroups(ctx, db)
	if err != nil {
		return sdk.Admission{}, err
	}
	admission, err := stored.Admission(ctx)
	if err == nil {
		d.admission = &admission
	}
	return admission, err
}

// reportCaretakers never warns, since a server that is run from a terminal needs none.
func (d *doctor) reportCaretakers(ctx context.Context, db *sql.DB) error {
	store, err := care.New(ctx, db)
	if err != nil {
		return err
	}
	switch record, err := store.Get(ctx); {
	case err != nil:
		return err
	case len(record.Caretakers) > 0:
		d.ok("caretaker", "%q can look after the server from the app's Settings", record.Names())
	case record.Unclaimed:
		d.ok("caretaker", "the first leader to sign in will look after the server from the app's Settings")
	default:
		d.ok("caretaker", "nobody can look after the server from the app: name a leader with `patrolsync caretaker USER-ID`")
	}
	return nil
}

// checkGroups also lists the groups of the stored logins, to choose OSM_ALLOWED_GROUPS from.
func (d *doctor) checkGroups(ctx context.Context, db *sql.DB, store credentials.Store) error {
	groups, err := d.reportAllowed(ctx, db)
	if err != nil {
		return err
	}
	type group struct {
		id   int64
		name string
	}
	leaders := map[group]int{}
	for record, err := range credentials.All(ctx, store) {
		if err != nil {
			return err
		}
		counted := map[group]bool{}
		for _, section := range record.Sections {
			if g := (group{section.GroupID, section.GroupName}); !counted[g] {
				counted[g] = true
				leaders[g]++
			}
		}
	}
	byID := func(a, b group) int { return cmp.Or(cmp.Compare(a.id, b.id), cmp.Compare(a.name, b.name)) }
	lockedOut := len(d.cfg.Groups) > 0
	// Anyone can name a group in OSM, so names are quoted to keep control codes out of the terminal.
	for _, g := range slices.SortedFunc(maps.Keys(leaders), byID) {
		allowed := len(groups) == 0 || g.id == 0 || slices.Contains(groups, g.id)
		lockedOut = lockedOut && !allowed
		switch {
		case g.id == 0:
			d.ok("groups", "seen %q (leaders: %d), whose id shows once they next use the app", g.name, leaders[g])
		case !allowed:
			d.ok("groups", "seen %d %q (leaders: %d), which is not allowed", g.id, g.name, leaders[g])
		default:
			d.ok("groups", "seen %d %q (leaders: %d)", g.id, g.name, leaders[g])
		}
	}
	switch {
	case lockedOut && len(leaders) > 0:
		d.warn("groups", "OSM_ALLOWED_GROUPS allows none of the groups seen, so all their leaders are locked out. Give it an id from above, not a section's")
	case lockedOut:
		// Nothing is stored of those who are turned away, so a wrong id looks the same as a new server.
		d.ok("groups", "none seen yet. If you are turned away, the log's group_refused has your group's id")
	}
	return nil
}
