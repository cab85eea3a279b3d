package servertest

import (
	"encoding/json"
	"net/http"
	"strconv"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/server/internal/leader"
)

type sentKey struct {
	userID int64
	key    string
}

type sentAwards struct {
	awards   []Points
	accepted bool
}

// sending notes a submission before it leaves. Call accepted once the server has said so.
func (c *Cluster) sending(key sentKey, awards []Points) (accepted func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.sent[key] == nil {
		c.sent[key] = &sentAwards{awards: awards}
	}
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.sent[key].accepted = true
	}
}

// sums adds up, by patrol id, the awards that have been accepted and those that have been sent.
func (c *Cluster) sums() (accepted, sent map[string]int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	accepted, sent = map[string]int64{}, map[string]int64{}
	for _, s := range c.sent {
		for _, a := range s.awards {
			id := strconv.FormatInt(a.Patrol, 10)
			sent[id] += a.Points
			if s.accepted {
				accepted[id] += a.Points
			}
		}
	}
	return accepted, sent
}

// Watch reads the Scouts' scores over and over until the test ends. Each time,
// score + pendingDelta must hold every award accepted before the read, and none
// twice. It suits tests whose awards are positive and all end up applied.
func (l Leader) Watch() {
	l.t.Helper()
	l.Scores()
	stop, stopped := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(stopped)
		for l.totalsAreRight() {
			select {
			case <-stop:
				l.totalsAreRight()
				return
			case <-time.After(10 * time.Millisecond):
			}
		}
	}()
	l.t.Cleanup(func() {
		close(stop)
		<-stopped
	})
}

func (l Leader) totalsAreRight() bool {
	least, _ := l.cluster.sums()
	reply := l.Get(ScoresPath)
	_, most := l.cluster.sums()
	var scores leader.Scores
	right := assert.Equal(l.t, http.StatusOK, reply.Status, reply.Body) &&
		assert.NoError(l.t, json.Unmarshal([]byte(reply.Body), &scores)) && assert.NotEmpty(l.t, scores.Patrols)
	for _, p := range scores.Patrols {
		shown := p.Score + p.PendingDelta
		right = right && assert.True(l.t, least[p.ID] <= shown && shown <= most[p.ID],
			"%s show %d + %d, which is not within %d to %d", p.Name, p.Score, p.PendingDelta, least[p.ID], most[p.ID])
	}
	return right
}
