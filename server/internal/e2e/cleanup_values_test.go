package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestCleanupDeletesEveryExpiredCacheEntry(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		a.start().Stop()
		// There are more than the server's own writes would sweep away. Only row 1 is still in date.
		_, err := a.db.Exec(`
			WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2000)
			INSERT INTO patrolsync_values SELECT 'row ' || n, 'Eagles', CASE n WHEN 1 THEN CAST($1 AS bigint) ELSE 1 END FROM numbers`,
			time.Now().Add(day).UnixMicro())
		require.NoError(t, err)
		a.start()
		assert.Equal(t, "row 1", a.list("name", "patrolsync_values WHERE name LIKE 'row %'"))
	})
}
