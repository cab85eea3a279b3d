package main

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/compat"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func TestTheContractOfCommandsAndMetrics(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t))
	compat.Keeps(t, "relay-commands", compat.Commands(r.must))
	reply, err := http.Get("http://" + r.start("demo", "forward").addr + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	scrape, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	compat.Keeps(t, "relay-metrics", compat.Metrics(string(scrape)))
}
