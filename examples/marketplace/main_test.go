package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// The test runs itself again as the service.
func TestMain(m *testing.M) {
	if os.Getenv("AS_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

type service struct {
	*exec.Cmd
	url     string
	printed chan string
}

func start(t *testing.T, args ...string) service {
	t.Helper()
	s := service{Cmd: exec.CommandContext(t.Context(), os.Args[0], append(args, "-listen=127.0.0.1:0")...), printed: make(chan string, 10_000)}
	s.Env, s.Stderr = []string{"AS_SERVICE=1"}, os.Stderr
	out, err := s.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, s.Start())
	lines := bufio.NewScanner(out)
	for s.url == "" && lines.Scan() {
		if address, ok := strings.CutPrefix(lines.Text(), "listening on "); ok {
			s.url = "http://" + address
		}
		s.printed <- lines.Text()
	}
	require.NotEmpty(t, s.url)
	go func() {
		defer close(s.printed)
		for lines.Scan() {
			s.printed <- lines.Text()
		}
	}()
	return s
}

// post returns 0 if the service has died.
func (s service) post(t *testing.T, path string) int {
	t.Helper()
	req, _ := http.NewRequestWithContext(t.Context(), http.MethodPost, s.url+path, nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

const orders = 40

// trade places every order, for as many cents as its number, and pays the even ones. It can be repeated.
func (s service) trade(t *testing.T) {
	t.Helper()
	for n := 1; n <= orders; n++ {
		s.post(t, fmt.Sprintf("/orders/%d?vendor=apiary&cents=%[1]d", n))
		if n%2 == 0 {
			s.post(t, fmt.Sprintf("/orders/%d/payment", n))
		}
	}
}

func TestTheServiceIsKilledMidway(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		var log []string
		first := start(t, "-database", url)
		var trading sync.WaitGroup
		trading.Go(func() { first.trade(t) })
		for line := range first.printed {
			if log = append(log, line); line == "search paid 10" {
				require.NoError(t, first.Process.Kill())
			}
		}
		require.Error(t, first.Wait())
		trading.Wait()

		// This spares the wait for the dead process's leases.
		db := testenv.Open(t, url)
		_, err := db.ExecContext(t.Context(), "UPDATE outbox_leases SET expires_at = 1 WHERE ended_at = 0")
		require.NoError(t, err)
		second := start(t, "-database", url, "-audit", "-nightly", "* * * * * *")
		second.trade(t)
		require.Equal(t, http.StatusUnprocessableEntity, second.post(t, "/orders/2/payment"))
		require.Equal(t, http.StatusUnprocessableEntity, second.post(t, "/orders/0?vendor=apiary&cents=-1"))

		const sales = orders / 2 * (orders/2 + 1)
		want := []string{fmt.Sprint("mail sales ", sales)}
		for n := 1; n <= orders; n++ {
			want = append(want, fmt.Sprint("mail placed ", n), fmt.Sprint("search placed ", n), fmt.Sprint("audit placed ", n))
			if n%2 == 0 {
				want = append(want, fmt.Sprint("search paid ", n), fmt.Sprint("audit paid ", n))
			}
		}
		for timeout := time.After(time.Minute); ; {
			if want = slices.DeleteFunc(want, func(line string) bool { return slices.Contains(log, line) }); len(want) == 0 {
				break
			}
			select {
			case line := <-second.printed:
				log = append(log, line)
			case <-timeout:
				require.Fail(t, "these never came", want)
			}
		}
		require.NoError(t, second.Process.Signal(syscall.SIGTERM))
		for line := range second.printed {
			log = append(log, line)
		}
		require.NoError(t, second.Wait())

		index := map[string]string{}
		for _, line := range log {
			if fields := strings.Fields(line); fields[0] == "search" {
				index[fields[2]] = fields[1]
			}
		}
		for n := 1; n <= orders; n++ {
			assert.Equal(t, []string{"paid", "placed"}[n%2], index[fmt.Sprint(n)], "order %d in the index", n)
		}
		var cents, reminders, ofPaid int
		require.NoError(t, db.QueryRowContext(t.Context(), `SELECT (SELECT cents FROM sales), count(*), count(*) FILTER (WHERE paid)
			FROM outbox_messages JOIN orders ON orders.id = partition_key WHERE topic = 'reminders'`).Scan(&cents, &reminders, &ofPaid))
		require.Equal(t, []int{sales, orders / 2, 0}, []int{cents, reminders, ofPaid})
	})
}

func TestAnUnpaidOrderGetsItsReminder(t *testing.T) {
	s := start(t, "-database", testenv.SQLiteURL(t), "-remind", "10ms")
	require.Equal(t, http.StatusOK, s.post(t, "/orders/1?vendor=apiary&cents=1"))
	defer time.AfterFunc(time.Minute, func() { _ = s.Process.Kill() }).Stop()
	for line := range s.printed {
		if line == "mail unpaid 1" {
			require.NoError(t, s.Process.Signal(syscall.SIGTERM))
		}
	}
	require.NoError(t, s.Wait())
}
