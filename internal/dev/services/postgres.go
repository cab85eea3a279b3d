package services

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/jackc/pgx/v5"
)

var postgresProgram = program{
	name: "Postgres", binary: "initdb", apt: "postgresql", brew: "postgresql@17", conda: "postgresql",
	dirs: []string{
		"/usr/lib/postgresql/*/bin", "/usr/pgsql-*/bin",
		"/opt/homebrew/opt/postgresql*/bin", "/usr/local/opt/postgresql*/bin",
		"/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
	},
}

// StartPostgres starts an empty Postgres with its usual durability. Each of
// settings is name=value. If it has to install Postgres, it says so on out.
func StartPostgres(ctx context.Context, out io.Writer, settings ...string) (_ *Server, err error) {
	initdb, err := postgresProgram.ensure(ctx, out)
	if err != nil {
		return nil, err
	}
	s := &Server{name: "Postgres", gentle: syscall.SIGINT, abrupt: syscall.SIGQUIT}
	if s.dir, err = os.MkdirTemp("", "patrolsync-postgres-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, s.Close())
		}
	}()

	// Other users of the machine can reach the port, so it has a password.
	password := rand.Text()
	if err := s.createCluster(ctx, initdb, password); err != nil {
		return nil, err
	}
	port, err := freePort()
	if err != nil {
		return nil, err
	}
	s.URL = fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/postgres?sslmode=disable", password, port)
	s.command = []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-p", port}
	defaults := []string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=500"}
	for _, setting := range append(defaults, settings...) {
		s.command = append(s.command, "-c", setting)
	}
	s.ready = func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, s.URL)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
	if err := s.Start(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Server) createCluster(ctx context.Context, initdb, password string) (err error) {
	passwordFile := filepath.Join(s.dir, "password")
	if err := os.WriteFile(passwordFile, []byte(password), 0o600); err != nil {
		return err
	}
	// Postgres refuses to run as root.
	if os.Geteuid() == 0 {
		if s.owner, err = lookUp("nobody"); err != nil {
			return err
		}
		if err := errors.Join(s.owner.own(s.dir), s.owner.own(passwordFile)); err != nil {
			return err
		}
	}
	output, err := s.cmd(ctx, initdb, "--pgdata=data", "--username=postgres", "--pwfile="+passwordFile,
		"--auth=password", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
	if err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, output)
	}
	return nil
}

// account is a user of the machine.
type account struct{ uid, gid int }

func lookUp(name string) (*account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return nil, fmt.Errorf("find a user other than root to run Postgres: %w", err)
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return &account{uid, gid}, errors.Join(uidErr, gidErr)
}

func (a *account) own(path string) error { return os.Chown(path, a.uid, a.gid) }
