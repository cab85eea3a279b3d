package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// poolSize is the same for every contender.
const poolSize = 16

// lab is the Postgres that the contenders share, each in a database of its own.
type lab struct {
	server    *services.Server
	admin     *pgx.Conn
	databases int
	log       io.Writer
	// dir holds the files of a run.
	dir string
	// relay is the path of outbox-relay, once there is one.
	relay string
}

func startLab(ctx context.Context, relay string, log io.Writer) (*lab, error) {
	server, err := services.StartPostgres(ctx, log)
	if err != nil {
		return nil, err
	}
	admin, err := pgx.Connect(ctx, server.URL)
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	l := &lab{server: server, admin: admin, log: log, relay: relay}
	if l.dir, err = os.MkdirTemp("", "patrolsync-bench-"); err != nil {
		return nil, errors.Join(err, l.close())
	}
	return l, nil
}

func (l *lab) close() error {
	return errors.Join(l.admin.Close(context.Background()), l.server.Close(), os.RemoveAll(l.dir))
}

func (l *lab) describe() string {
	cpu := runtime.GOARCH
	info, _ := os.ReadFile("/proc/cpuinfo") // Only Linux has it.
	if model := regexp.MustCompile(`model name\s*: (.*)`).FindSubmatch(info); model != nil {
		cpu = string(model[1])
	}
	return fmt.Sprintf("%d cores of %s, %s, %s, Postgres %s",
		runtime.NumCPU(), cpu, runtime.GOOS, runtime.Version(), l.admin.PgConn().ParameterStatus("server_version"))
}

func loadAverage() string {
	loads, err := os.ReadFile("/proc/loadavg")
	if err != nil {
		return "unknown"
	}
	minute, _, _ := strings.Cut(string(loads), " ")
	return minute
}

// database is an empty Postgres database, with its connections open.
type database struct {
	*pgxpool.Pool
	lab       *lab
	name, url string
	// closers end what else the trial has started.
	closers []func()
}

func (l *lab) newDatabase(ctx context.Context) (*database, error) {
	l.databases++
	d := &database{lab: l, name: fmt.Sprint("bench", l.databases)}
	address, err := url.Parse(l.server.URL)
	if err != nil {
		return nil, err
	}
	address.Path = d.name
	d.url = address.String()
	if _, err := l.admin.Exec(ctx, "CREATE DATABASE "+d.name); err != nil {
		return nil, err
	}
	d.Pool, err = pgxpool.New(ctx, fmt.Sprintf("%s&pool_max_conns=%d&pool_min_conns=%[2]d", d.url, poolSize))
	return d, err
}

// drop keeps a finished run's autovacuum out of the next run.
func (d *database) drop() {
	for _, closer := range slices.Backward(d.closers) {
		closer()
	}
	d.Close()
	// If this fails, the database goes with the server.
	_, _ = d.lab.admin.Exec(context.Background(), "DROP DATABASE "+d.name+" WITH (FORCE)")
}

// settle gives a loaded table its statistics, and keeps the load's dirty pages out of the timing.
func (d *database) settle(ctx context.Context) error {
	_, err := d.Exec(ctx, "VACUUM ANALYZE")
	if err == nil {
		_, err = d.Exec(ctx, "CHECKPOINT")
	}
	return err
}

// cpu returns the processor time used so far by this process and, on Linux, by the open Postgres sessions.
func (l *lab) cpu(ctx context.Context) (time.Duration, error) {
	rows, _ := l.admin.Query(ctx, "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend'") // CollectRows returns the error.
	pids, err := pgx.CollectRows(rows, pgx.RowTo[int])
	if err != nil {
		return 0, err
	}
	var self syscall.Rusage
	err = syscall.Getrusage(syscall.RUSAGE_SELF, &self)
	total := time.Duration(self.Utime.Nano() + self.Stime.Nano())
	for _, pid := range pids {
		var used time.Duration
		stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/schedstat", pid))
		if _, err := fmt.Sscan(string(stat), &used); err == nil {
			total += used
		}
	}
	return total, err
}
