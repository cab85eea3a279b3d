package services_test

import (
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
)

func TestPostgresKeepsCommitsThroughACrash(t *testing.T) {
	server := testenv.OwnPostgres(t)
	_, err := testenv.Open(t, server.URL).Exec("CREATE TABLE kept AS SELECT current_setting('fsync') AS fsync")
	require.NoError(t, err)

	server.Crash()
	_, err = sqldb.Open(t.Context(), server.URL)
	require.Error(t, err)

	require.NoError(t, server.Start(t.Context()))
	var fsync string
	require.NoError(t, testenv.Open(t, server.URL).QueryRow("SELECT fsync FROM kept").Scan(&fsync))
	require.Equal(t, "on", fsync)
}

func TestRedisRestartsEmptyOnItsPort(t *testing.T) {
	server := testenv.OwnRedis(t)
	increment := func() int64 {
		client, err := rueidis.NewClient(rueidis.MustParseURL(server.URL))
		require.NoError(t, err)
		defer client.Close()
		n, err := client.Do(t.Context(), client.B().Incr().Key("n").Build()).AsInt64()
		require.NoError(t, err)
		return n
	}
	require.Equal(t, []int64{1, 2}, []int64{increment(), increment()})
	require.NoError(t, server.Restart(t.Context()))
	require.EqualValues(t, 1, increment())
}
