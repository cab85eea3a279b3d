package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/compat"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestTheContractOfCommands(t *testing.T) {
	t.Parallel()
	compat.Keeps(t, "server-commands", compat.Commands(func(args ...string) string { return run(t, 0, nil, args...) }))
}

func TestTheContractOfMetrics(t *testing.T) {
	t.Parallel()
	compat.Keeps(t, "server-metrics", compat.Metrics(everyMetric(t)))
}

// everyMetric returns a scrape that also has the series which exist only while there is something to report.
func everyMetric(t *testing.T) string {
	c := servertest.New(t, servertest.SQLite)
	replica := c.Start()
	leader := replica.SignIn(osmtest.Leader)
	c.OSM.Inject(osmtest.Fault{Endpoint: reads, Header: http.Header{"X-Deprecated": {"2099-01-01"}}})
	leader.Scores()
	c.OSM.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: day})
	leader.Award(eagles, 1).Want(202)
	return replica.Ops.Get("/metrics").Want(200).Body
}

func TestTheContractOfSocketFrames(t *testing.T) {
	t.Parallel()
	scouter := servertest.New(t, servertest.SQLite).Start().SignIn(osmtest.Leader)
	var facts []string
	// hear notes the fields of each frame, up to one of the given type.
	hear := func(path string, socket *servertest.Socket, last string) {
		for frame := map[string]any{}; frame["type"] != last; {
			clear(frame)
			require.NoError(t, json.Unmarshal([]byte(socket.Next()), &frame))
			for field, value := range frame {
				facts = append(facts, fmt.Sprintf("%s %s has %s, a %T", path, frame["type"], field, value))
			}
		}
	}
	hear("/ws/admin", scouter.Open("/ws/admin"), "refresh-boards")

	hall := scouter.Pair(osmtest.Scouts)
	socket := hall.Open("/ws/device")
	hear("/ws/device", socket, "refresh-scores")
	for _, command := range []string{"start", "pause", "resume", "reset"} {
		scouter.Post(hall.Path+"/timer", `{"command": "`+command+`", "duration": 600}`).Want(200)
		hear("/ws/device", socket, "timer-"+command)
	}
	scouter.Do(http.MethodDelete, hall.Path, "").Want(204)
	hear("/ws/device", socket, "disconnect")
	compat.Keeps(t, "frames", append(facts, fmt.Sprintf("/ws/device closes with %d when unpaired", socket.Closed())))
}
