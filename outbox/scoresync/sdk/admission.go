package sdk

import (
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
)

var (
	// ErrRemoved means that the user was given to [Groups.RemoveUser].
	ErrRemoved = errors.New("the user has been removed from this server")
	// ErrGroupsConfigured means that [Config.Groups] or [Config.AnyGroup] decides which groups are allowed.
	ErrGroupsConfigured = errors.New("the allowed groups are configured, and not stored")
)

// Admission says who may sign in.
type Admission struct {
	// Groups has the ids of the allowed groups. It is empty with [Config.AnyGroup], and before any is adopted.
	Groups []int64
	// Configured is true if Config decides the groups, so that none can be removed.
	Configured bool
	// RemovedGroups and RemovedUsers have, by id, the names that they were removed under.
	RemovedGroups, RemovedUsers map[int64]string
}

// StoredGroups returns the Groups of a migrated database as a server with no [Config.Groups]
// has them. It is for a command that runs beside the server.
func StoredGroups(ctx context.Context, db *sql.DB) (*Groups, error) {
	values, err := sqlkv.New(ctx, db)
	return &Groups{values: values, log: slog.New(slog.DiscardHandler)}, err
}

// Admission returns who may sign in now.
func (g *Groups) Admission(ctx context.Context) (Admission, error) {
	stored, err := g.load(ctx)
	if g.configured() {
		return Admission{Groups: slices.Clone(g.listed), Configured: true, RemovedUsers: stored.RemovedUsers}, err
	}
	return Admission{Groups: slices.DeleteFunc(stored.Groups, stored.removed), RemovedGroups: stored.RemovedGroups, RemovedUsers: stored.RemovedUsers}, err
}

// RemoveUser keeps a user out on every replica until [Groups.ReadmitUser], whatever OSM says of
// them. Their accepted awards still sync. The name is only for [Admission], and a repeat replaces it.
func (g *Groups) RemoveUser(ctx context.Context, userID int64, name string) error {
	return g.edit(ctx, func(a *adopted) { a.RemovedUsers = withName(a.RemovedUsers, userID, name) })
}

// ReadmitUser lets a removed user sign in again.
func (g *Groups) ReadmitUser(ctx context.Context, userID int64) error {
	return g.edit(ctx, func(a *adopted) { delete(a.RemovedUsers, userID) })
}

// RemoveGroup stops allowing an adopted group until [Groups.ReadmitGroup]. The error may be [ErrGroupsConfigured].
func (g *Groups) RemoveGroup(ctx context.Context, groupID int64, name string) error {
	if g.configured() {
		return ErrGroupsConfigured
	}
	return g.edit(ctx, func(a *adopted) { a.RemovedGroups = withName(a.RemovedGroups, groupID, name) })
}

// ReadmitGroup allows a removed group again.
func (g *Groups) ReadmitGroup(ctx context.Context, groupID int64) error {
	return g.edit(ctx, func(a *adopted) { delete(a.RemovedGroups, groupID) })
}

func (g *Groups) edit(ctx context.Context, change func(*adopted)) error {
	_, err := kvjson.Update(ctx, g.values, groupsKey, func(a adopted) (adopted, time.Duration) {
		change(&a)
		return a, 0
	})
	return err
}

func withName(names map[int64]string, id int64, name string) map[int64]string {
	if names == nil {
		names = map[int64]string{}
	}
	names[id] = name
	return names
}
