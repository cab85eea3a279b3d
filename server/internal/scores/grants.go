package scores

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// maxGrants is the most passes, and the most links, that one section can have.
const maxGrants = 50

var (
	// ErrNoGrant means that a pass or a link has ended, or never was.
	ErrNoGrant = errors.New("no such pass or link")
	// ErrSuspended is the ErrNoGrant of one that may work again, as it does if its maker's group is allowed again.
	ErrSuspended = fmt.Errorf("%w at present", ErrNoGrant)
	// ErrWaiting is the ErrSuspended of one that a leader has not confirmed since a restore.
	ErrWaiting = fmt.Errorf("%w, until a leader confirms it", ErrSuspended)
)

//go:embed migrations/*_grants*.sql
var grantMigrations embed.FS

// GrantSchema is the tables of passes and links.
var GrantSchema = sqldb.Schema{Name: "grants", Files: grantMigrations}

// Grant is a share of one leader's access to one section, for someone with no OSM
// login. It ends when it expires, when a leader ends it, or when its maker loses the section.
type Grant struct {
	ID string `bun:",pk"`
	// UserID is its maker: the leader who made it or took it over, and whose login it uses.
	UserID, SectionID int64
	Name, TokenHash   string
	// CreatedAt and ExpiresAt are in microseconds since 1970.
	CreatedAt, ExpiresAt int64
	// Waiting is set from a restore until a leader confirms it. Meanwhile it is listed, and does not work.
	Waiting bool
}

// Scope returns the patrols that the grant is for.
func (g Grant) Scope() Scope { return ScopeOf(g.UserID, g.SectionID) }

// ProfileLife returns how old its maker's profile may be. One that was made while OSM
// could not be asked is due to be checked, until a newer profile has been read.
func (g Grant) ProfileLife() time.Duration {
	return min(credentials.ProfileLife, FreshProfile+max(0, time.Since(time.UnixMicro(g.CreatedAt))))
}

func (g Grant) grant() Grant { return g }

// Pass lets one helper award points, from one browser.
type Pass struct {
	bun.BaseModel `bun:"table:patrolsync_passes"`
	Grant

	// MaxPoints bounds each award, up or down.
	MaxPoints int64
	// SessionHash is empty until the pass is redeemed.
	SessionHash string `bun:",nullzero"`
}

// Link lets anyone who has it read the scores.
type Link struct {
	bun.BaseModel `bun:"table:patrolsync_links"`
	Grant
}

// Grantable is a Pass or a Link.
type Grantable interface{ grant() Grant }

// Grants stores passes or links. It returns only those that have not ended, and is safe for concurrent use.
type Grants[T Grantable] struct {
	db      *bun.DB
	access  Access
	changed func(Grant)
}

// NewGrants returns a store on a migrated database. It calls changed after one is made, changed or ended.
func NewGrants[T Grantable](db *bun.DB, access Access, changed func(Grant)) *Grants[T] {
	return &Grants[T]{db: db, access: access, changed: changed}
}

// List returns those of a section, oldest first.
func (s *Grants[T]) List(ctx context.Context, scope Scope) ([]T, error) {
	items, _, err := s.read(ctx, "section_id = ?0 AND (section_id <> 0 OR user_id = ?1)", scope.SectionID, scope.OwnerID)
	return items, err
}

// ByToken returns the one that has a token, or ErrNoGrant unless it works now.
func (s *Grants[T]) ByToken(ctx context.Context, token string) (T, error) {
	return s.working(ctx, "token_hash = ?", HashSecret(token))
}

// EndFor ends one that the leader may end: any of their sections'. Otherwise it returns ErrNoGrant or ErrForbidden.
func (s *Grants[T]) EndFor(ctx context.Context, leader credentials.Account, id string) error {
	item, err := s.byID(ctx, leader, id)
	if err != nil {
		return err
	}
	return s.End(ctx, item)
}

// byID returns one of the leader's sections', waiting or not.
func (s *Grants[T]) byID(ctx context.Context, leader credentials.Account, id string) (item T, err error) {
	if uuid.Validate(id) != nil {
		return item, ErrNoGrant
	}
	if item, err = s.one(ctx, "id = ?", strings.ToLower(id)); err != nil {
		return item, err
	}
	g := item.grant()
	if _, has := FindSection(leader, g.SectionID); !has || ScopeOf(leader.UserID, g.SectionID) != g.Scope() {
		return item, ErrForbidden
	}
	return item, nil
}

// End ends one, on every replica.
func (s *Grants[T]) End(ctx context.Context, item T) error {
	_, err := s.db.NewDelete().Model(&item).WherePK().Exec(ctx)
	if err == nil {
		s.changed(item.grant())
	}
	return err
}

// MadeBy reports whether a leader has made any that work or are suspended, and so whether their login is needed.
func (s *Grants[T]) MadeBy(ctx context.Context, userID int64) (bool, error) {
	items, suspended, err := s.read(ctx, "user_id = ?", userID)
	return len(items) > 0 || suspended, err
}

// DeleteEnded deletes those that have expired, or whose makers have lost their sections.
func (s *Grants[T]) DeleteEnded(ctx context.Context) error {
	_, _, err := s.read(ctx, "true")
	return err
}

// CheckMakers reads each maker's profile from OSM again, if it is old. Nothing else may
// show that one has left, since a leaver opens the app no more, and their link can be
// served from what other leaders' logins have read.
func (s *Grants[T]) CheckMakers(ctx context.Context) error {
	items, _, err := s.read(ctx, "true")
	checked := map[int64]bool{}
	for _, item := range items {
		g := item.grant()
		if maker, err := s.access.Logins.Account(ctx, g.UserID); err == nil && !checked[g.UserID] && time.Since(maker.ReadAt) >= g.ProfileLife() {
			checked[g.UserID] = true
			// A revocation is stored like a profile. While OSM fails, the old profile serves until the next check.
			_, _ = s.access.Logins.ReadProfile(ctx, g.UserID)
		}
	}
	return err
}

// working is one for whoever holds the pass or the link. It returns the item with ErrWaiting too.
func (s *Grants[T]) working(ctx context.Context, where string, args ...any) (T, error) {
	item, err := s.one(ctx, where, args...)
	if err == nil && item.grant().Waiting {
		err = ErrWaiting
	}
	return item, err
}

func (s *Grants[T]) one(ctx context.Context, where string, args ...any) (item T, err error) {
	items, suspended, err := s.read(ctx, where, args...)
	switch {
	case len(items) > 0:
		return items[0], nil
	case suspended:
		return item, ErrSuspended
	}
	return item, cmp.Or(err, ErrNoGrant)
}

// read deletes the rows that it finds to have ended, so that a maker who gets
// the section back does not bring them back too. It only leaves out those of a group that
// is not allowed, since the setting may have been mistyped, and reports whether there were any.
func (s *Grants[T]) read(ctx context.Context, where string, args ...any) (live []T, suspended bool, err error) {
	var items []T
	if err := s.db.NewSelect().Model(&items).Where(where, args...).Order("created_at", "id").Scan(ctx); err != nil {
		return nil, false, err
	}
	for _, item := range items {
		g := item.grant()
		right, err := s.access.rightTo(ctx, g.UserID, g.SectionID)
		switch {
		case err != nil:
		case right == rightLost || time.Now().UnixMicro() >= g.ExpiresAt:
			err = s.End(ctx, item)
		case right == rightSuspended:
			suspended = true
		default:
			live = append(live, item)
		}
		if err != nil {
			return nil, false, err
		}
	}
	return live, suspended, nil
}
