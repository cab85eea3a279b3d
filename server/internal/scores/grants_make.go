package scores

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// tokenLength characters of base32 hold 130 bits.
const tokenLength = 26

// GrantRequest asks for a pass or a link.
type GrantRequest struct {
	Maker     Leader
	SectionID int64
	Name      string
	// Life is how long it lasts. With 0 it never expires.
	Life time.Duration
	// Key is optional. A repeat with the same one, in the same session, gets the same grant and token.
	Key string
}

// derive returns bytes that every repeat of the request gives. Only the maker's cookie
// gives them, so a token can be handed over again although the database does not have it.
func (r GrantRequest) derive(purpose string, createdAt int64) []byte {
	mac := hmac.New(sha256.New, []byte(r.Maker.Session.Reveal()))
	_, _ = fmt.Fprintf(mac, "%s %d %s", purpose, createdAt, r.Key) // A hash takes every write.
	return mac.Sum(nil)
}

// token depends on when the grant was made, so that a repeat after it has been ended does not revive the old one.
func (r GrantRequest) token(g Grant) string {
	return base32.StdEncoding.EncodeToString(r.derive("token", g.CreatedAt))[:tokenLength]
}

func (r GrantRequest) grantAt(createdAt int64) Grant {
	g := Grant{
		ID: uuid.NewSHA1(uuid.Nil, r.derive("id", 0)).String(), UserID: r.Maker.UserID, SectionID: r.SectionID, Name: r.Name,
		CreatedAt: createdAt, ExpiresAt: math.MaxInt64,
	}
	if g.TokenHash = HashSecret(r.token(g)); r.Life > 0 {
		g.ExpiresAt = createdAt + r.Life.Microseconds()
	}
	return g
}

// Make stores what build makes of a new grant, and returns it with its token. A repeat returns the
// one that is stored, or scoresync.ErrKeyReused if that is for another section, name or life.
func (s *Grants[T]) Make(ctx context.Context, req GrantRequest, build func(Grant) T) (item T, token string, err error) {
	if req.Key == "" {
		req.Key = rand.Text()
	}
	req.Key = fmt.Sprintf("%T %s", item, req.Key) // A pass and a link never share a token.
	wanted := req.grantAt(time.Now().UnixMicro())
	if item, err = s.one(ctx, "id = ?", wanted.ID); errors.Is(err, ErrNoGrant) {
		if err = s.add(ctx, build(wanted)); err == nil {
			// A copy of this request may have stored it first.
			item, err = s.one(ctx, "id = ?", wanted.ID)
		}
	}
	if err != nil {
		return item, "", err
	}
	g := item.grant()
	if again := req.grantAt(g.CreatedAt); g.SectionID != again.SectionID || g.Name != again.Name || g.ExpiresAt != again.ExpiresAt {
		return item, "", scoresync.ErrKeyReused
	}
	return item, req.token(g), nil
}

// add stores one, unless its id is taken.
func (s *Grants[T]) add(ctx context.Context, item T) error {
	existing, err := s.List(ctx, item.grant().Scope())
	if err != nil {
		return err
	}
	if len(existing) >= maxGrants {
		return invalid("", "This section has %d already, which is the limit. End one first.", maxGrants)
	}
	added, err := sqldb.Changed(s.db.NewInsert().Model(&item).On("CONFLICT DO NOTHING").Exec(ctx))
	if added {
		s.changed(item.grant())
	}
	return err
}
