package operate

import (
	"cmp"
	"context"
	"database/sql"
	"maps"
	"slices"

	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
)

func (d *doctor) checkAllowedGroups() {
	if len(d.cfg.Groups) == 0 {
		d.warn("groups", "OSM_ALLOWED_GROUPS is not set, so any OSM user can sign in. Set it to your group's id, which is listed here once you have signed in")
	} else {
		d.ok("groups", "only the leaders of %v may sign in", d.cfg.Groups)
	}
}

// listGroups prints the groups of the stored logins, to choose OSM_ALLOWED_GROUPS from.
func (d *doctor) listGroups(ctx context.Context, db *sql.DB) error {
	store, err := sqlcreds.New(ctx, db)
	if err != nil {
		return err
	}
	type group struct {
		id   int64
		name string
	}
	leaders := map[group]int{}
	for record, err := range storedLogins(ctx, store) {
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
	// Anyone can name a group in OSM, so names are quoted to keep control codes out of the terminal.
	for _, g := range slices.SortedFunc(maps.Keys(leaders), byID) {
		switch {
		case g.id == 0:
			d.ok("groups", "seen %q (leaders: %d), whose id shows once they next use the app", g.name, leaders[g])
		case len(d.cfg.Groups) > 0 && !slices.Contains(d.cfg.Groups, g.id):
			d.ok("groups", "seen %d %q (leaders: %d), which is not allowed", g.id, g.name, leaders[g])
		default:
			d.ok("groups", "seen %d %q (leaders: %d)", g.id, g.name, leaders[g])
		}
	}
	return nil
}
