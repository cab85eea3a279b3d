package simulation

import (
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

var (
	seeds   = flag.Uint64("seeds", 200, "how many seeds to run")
	from    = flag.Uint64("from", 1, "the first seed, so that a long run can be made in parts")
	oneSeed = flag.Uint64("seed", 0, "run only this seed, and print its trace")
)

func (r result) lines() []string {
	lines := make([]string, len(r.trace))
	for i, e := range r.trace {
		lines[i] = e.String()
	}
	return lines
}

func TestSeeds(t *testing.T) {
	if *oneSeed != 0 {
		r := simulate(t, *oneSeed, mutation{})
		t.Log("\n" + strings.Join(r.lines(), "\n"))
		require.NoError(t, r.failure)
		return
	}

	var mu sync.Mutex
	reached, steps := map[string]int{}, 0
	shards := uint64(runtime.GOMAXPROCS(0))
	t.Run("shard", func(t *testing.T) {
		for shard := range shards {
			t.Run(fmt.Sprint(shard), func(t *testing.T) {
				t.Parallel()
				for seed := *from + shard; seed < *from+*seeds; seed += shards {
					r := simulate(t, seed, mutation{})
					assert.NoError(t, r.failure, "replay it with: go test ./internal/dev/simulation -run Seeds -v -seed %d", seed)
					mu.Lock()
					steps += len(r.trace)
					for what, did := range r.reached {
						if did {
							reached[what]++
						}
					}
					mu.Unlock()
				}
			})
		}
	})

	delete(reached, "")
	t.Logf("%d seeds, %d steps; the seeds that reached each status and fault:", *seeds, steps)
	for _, what := range slices.Sorted(maps.Keys(reached)) {
		t.Logf("%8d %s", reached[what], what)
	}
	for _, what := range []any{
		scoresync.StatusConflict, scoresync.StatusFailed, scoresync.StatusAuthRevoked,
		osmtest.LateWrite, osmtest.LostReply, osmtest.RateLimited, osmtest.BlockPage,
		scoresync.ReasonUndone, "opposite award", scoresync.ReasonWentBack, scoresync.ReasonRestored, "outage of days",
		"tap undone in time", "reset", "refused reset", "edit seen", announced, diskImage, failover, overwrite,
	} {
		require.NotZero(t, reached[fmt.Sprint(what)], "no seed reached %s", what)
	}
}

func TestASeedReplays(t *testing.T) {
	for seed := uint64(1); seed <= *seeds/10; seed++ {
		require.Equal(t, simulate(t, seed, mutation{}).lines(), simulate(t, seed, mutation{}).lines(), "seed %d", seed)
	}
}
