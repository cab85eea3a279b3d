package dedupe_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/redisdedupe"
)

func openDeduper(t *testing.T, url, redisPrefix string) *dedupe.Deduper {
	cfg := dedupe.Config{Lease: time.Second}
	if redisPrefix == "" {
		return dedupe.New(onSQL(t, url), cfg)
	}
	client, err := rueidis.NewClient(rueidis.MustParseURL(url))
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return dedupe.New(redisdedupe.New(client, redisPrefix), cfg)
}

// The test runs itself again as the consumer that is killed.
func TestAConsumerKilledInsideOnceGetsTheEventAgain(t *testing.T) {
	if url := os.Getenv("DOOMED_STORE"); url != "" {
		_, err := openDeduper(t, url, os.Getenv("DOOMED_PREFIX")).Once(t.Context(), "c", "e", func(context.Context) error {
			fmt.Println("inside")
			_, err := os.Stdin.Read(make([]byte, 1))
			return err
		})
		t.Fatal("not killed:", err)
	}
	name := t.Name()
	test := func(t *testing.T, url, prefix string) {
		t.Parallel()
		d := openDeduper(t, url, prefix)
		doomed := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+name+"$")
		doomed.Env = []string{"DOOMED_STORE=" + url, "DOOMED_PREFIX=" + prefix}
		_, err := doomed.StdinPipe()
		require.NoError(t, err)
		out, err := doomed.StdoutPipe()
		require.NoError(t, err)
		require.NoError(t, doomed.Start())
		line, _ := bufio.NewReader(out).ReadString('\n')
		require.Equal(t, "inside\n", line)
		require.NoError(t, doomed.Process.Kill())
		require.Error(t, doomed.Wait())

		ran := false
		require.Eventually(t, func() bool {
			_, err = d.Once(t.Context(), "c", "e", func(context.Context) error { ran = true; return nil })
			return !errors.Is(err, dedupe.ErrInProgress)
		}, time.Minute, 20*time.Millisecond)
		require.NoError(t, err)
		require.True(t, ran)
	}
	testenv.EachDatabase(t, func(t *testing.T, url string) { test(t, url, "") })
	t.Run("redis", func(t *testing.T) {
		redis := testenv.NewRedis(t)
		test(t, redis.URL, redis.Prefix)
	})
}
