package load

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

// bareBody, in the environment, turns this test program into the floor.
const bareBody = "LOAD_BARE_BODY"

// serveBare is net/http writing fixed bytes.
func serveBare(body string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	fmt.Println(listener.Addr())
	reply := []byte(body)
	panic(http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(reply)
	})))
}

func startBare(b *testing.B, body string) (addr string) {
	cmd := exec.CommandContext(b.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), bareBody+"="+body)
	out, err := cmd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, cmd.Start())
	b.Cleanup(func() { _ = cmd.Wait() })
	_, err = fmt.Fscanln(out, &addr)
	require.NoError(b, err)
	return addr
}

// poll keeps 32 connections busy, with a client light enough to leave the cores to the server.
func poll(b *testing.B, addr string, boards []servertest.Board) float64 {
	ctx, hangUp := context.WithCancel(b.Context())
	defer hangUp()
	rate, _ := hammer(b, len(boards), 2*time.Second, func(i int) func() error {
		conn, err := net.Dial("tcp", addr)
		require.NoError(b, err)
		context.AfterFunc(ctx, func() { _ = conn.Close() })
		request := fmt.Appendf(nil, "GET %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", servertest.PatrolsPath, addr, boards[i].Token)
		replies := bufio.NewReader(conn)
		return func() error {
			if _, err := conn.Write(request); err != nil {
				return err
			}
			reply, err := http.ReadResponse(replies, nil)
			if err != nil {
				return err
			}
			defer reply.Body.Close()
			if reply.StatusCode != http.StatusOK {
				return fmt.Errorf("got %s", reply.Status)
			}
			_, err = io.Copy(io.Discard, reply.Body)
			return err
		}
	})
	return rate
}

// BenchmarkPatrols takes turns with the floor. While the server is under load,
// awards go on, and each must be in the first reply after its push.
func BenchmarkPatrols(b *testing.B) {
	for _, backend := range []servertest.Backend{servertest.SQLite, servertest.Postgres} {
		b.Run(string(backend), func(b *testing.B) {
			server := newCluster(b, backend).Set("SYNC_DEBOUNCE=1h").StartProcess()
			leader := server.SignIn(osmtest.Leader).InBackground()
			boards := make([]servertest.Board, 32)
			for i := range boards {
				boards[i] = leader.Pair(osmtest.Scouts)
			}
			bare := startBare(b, boards[0].Get(servertest.PatrolsPath).Want(http.StatusOK).Body)
			// The first read pushes too, and must not be taken for an award's.
			time.Sleep(4 * push.Delay)
			socket := boards[0].Connect()

			var ours, floor, ratios []float64
			var awarded int64
			for range 5 {
				floor = append(floor, poll(b, bare, boards))
				rate := make(chan float64)
				go func() { rate <- poll(b, strings.TrimPrefix(server.Public.URL, "http://"), boards) }()
				for range 4 {
					time.Sleep(300 * time.Millisecond)
					leader.Award(osmtest.Eagles, 1).Want(http.StatusAccepted)
					awarded++
					socket.Until(push.RefreshScores)
					eagles := boards[0].Scores().Patrols[0]
					require.Equal(b, awarded, eagles.Score+eagles.PendingDelta, "the reply after a push")
				}
				ours = append(ours, <-rate)
				ratios = append(ratios, ours[len(ours)-1]/floor[len(floor)-1])
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(quantile(ours, 0.5), "req/s")
			b.ReportMetric(quantile(floor, 0.5), "floor-req/s")
			b.ReportMetric(100*quantile(ratios, 0.5), "%-of-floor")
		})
	}
}
