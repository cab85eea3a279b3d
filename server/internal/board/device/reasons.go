package device

import (
	"context"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// reasonStays is how long an award's reason is shown after the server has accepted it.
const reasonStays = 30 * time.Second

// BoardReason is what a patrol has just been given points for.
type BoardReason struct {
	Points int64  `json:"points" example:"10"`
	Note   string `json:"note" example:"Tidiest tent"`
}

// showsReasons reports whether a reply may have reasons. One can name a child, so a link never gets any.
func (key viewKey) showsReasons(settings scores.Settings, d scores.Display) bool {
	return settings.ShowReasons && !key.link && !key.adapter && !d.Hidden()
}

// addReasons gives a reply the newest reason of each patrol, and has the board ask again when the first is due to go.
func (s *Devices) addReasons(ctx context.Context, reply *BoardScores, scope scores.Scope) error {
	now := time.Now()
	awards, err := s.cfg.Scores.OSM.AwardsSince(ctx, scope.LedgerSection(), board.Morning(now.In(s.cfg.Zone), 0))
	reply.Reasons = map[string]BoardReason{}
	for _, a := range awards {
		id, end := strconv.FormatInt(a.PatrolID, 10), a.CreatedAt.Add(reasonStays)
		if _, newer := reply.Reasons[id]; newer || a.Note == "" || !now.Before(end) {
			continue
		}
		reply.Reasons[id] = BoardReason{Points: a.Points, Note: a.Note}
		reply.askAgainBy(end)
	}
	return err
}
