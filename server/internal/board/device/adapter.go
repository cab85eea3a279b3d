package device

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/unicode/norm"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// forAdapter returns a reply, or the error in its place, as the Python client of the
// OSM Device Adapter project needs it. This file has all that is done to a reply for that client alone.
func forAdapter(reply BoardScores, err error, key viewKey) (BoardScores, error) {
	// It exits if its first reply is a 409 or a 503, and repeats a request that gets a 403
	// each second, so those become a reply with no patrols.
	if blocked := errors.Is(err, osmclient.ErrBlocked); blocked || errors.Is(err, patrolcache.ErrNotInTerm) || errors.Is(err, errUnconfirmed) {
		now := time.Now()
		reply.CachedAt, reply.CacheExpiresAt = now.UTC().Truncate(time.Second), key.expiry(now.Add(askAgain))
		reply.RateLimitState, err = ratelimit.LevelNone, nil
		if blocked {
			reply.RateLimitState, reply.Stale = ratelimit.LevelBlocked, true
		}
	}
	// It ignores pendingDelta, exits on a name outside Latin-1, and draws only the first four patrols.
	for i := range reply.Patrols {
		p := &reply.Patrols[i]
		p.Name, p.Score, p.PendingDelta = latin1(p.Name), p.Score+p.PendingDelta, 0
	}
	slices.SortStableFunc(reply.Patrols, func(a, b scores.Patrol) int { return cmp.Compare(b.Score, a.Score) })
	reply.Section.Name, reply.Notice = latin1(reply.Section.Name), latin1(reply.Notice)
	reply.Settings.PatrolEmblems = nil
	return reply, err
}

// lookalikes has the characters that Unicode does not decompose into anything in Latin-1.
var lookalikes = strings.NewReplacer(
	"‘", "'", "’", "'", "‚", "'", "‛", "'", "ʼ", "'", "ʻ", "'", "′", "'", "“", `"`, "”", `"`, "„", `"`, "•", "·", "⁄", "/", "€", "EUR",
	"Œ", "OE", "œ", "oe", "Ł", "L", "ł", "l", "Đ", "D", "đ", "d", "Ħ", "H", "ħ", "h", "ı", "i", "ẞ", "SS",
)

// latin1 returns the nearest text that Latin-1 can hold. A letter loses an
// accent that it lacks, emoji are left out, and other letters become question marks.
func latin1(text string) string {
	var out strings.Builder
	for _, whole := range norm.NFC.String(text) {
		parts := string(whole)
		if whole > unicode.MaxLatin1 {
			parts = lookalikes.Replace(norm.NFKD.String(parts))
		}
		for _, r := range parts {
			switch {
			case r <= unicode.MaxLatin1:
				out.WriteRune(r)
			case unicode.Is(unicode.Dash, r):
				out.WriteByte('-')
			case unicode.IsLetter(r), unicode.IsNumber(r):
				out.WriteByte('?')
			}
		}
	}
	if plain := strings.Join(strings.Fields(out.String()), " "); plain != "" || text == "" {
		return plain
	}
	return "?"
}
