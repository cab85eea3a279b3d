package services

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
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
func StartPostgres(ctx context.Context, out io.Writer, settings ...string) (*Server, error) {
	initdb, err := postgresProgram.ensure(ctx, out)
	if err != nil {
		return nil, err
	}
	return startPostgres(ctx, initdb, settings)
}

// ErrNoMicromamba means that a version of Postgres is missing and cannot be installed.
var ErrNoMicromamba = errors.New("there is no micromamba to install it with")

// StartPostgresVersion is StartPostgres for one major version, such as "13", from
// conda-forge. It also returns the directory of that version's programs.
func StartPostgresVersion(ctx context.Context, out io.Writer, major string) (_ *Server, bin string, err error) {
	prefix := program{conda: "postgresql-" + major}.condaPrefix()
	bin = filepath.Join(prefix, "bin")
	if _, err := os.Stat(filepath.Join(bin, "initdb")); err != nil {
		if !onPath("micromamba") {
			return nil, "", fmt.Errorf("version %s of Postgres is missing, and %w", major, ErrNoMicromamba)
		}
		cmd := exec.CommandContext(ctx, "micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "postgresql="+major)
		_, _ = fmt.Fprintf(out, "Postgres %s is not installed. Installing it with:\n    %s\n", major, cmd)
		cmd.Stdout, cmd.Stderr = out, out
		if err := cmd.Run(); err != nil {
			return nil, "", fmt.Errorf("%s failed: %w", cmd, err)
		}
	}
	s, err := startPostgres(ctx, filepath.Join(bin, "initdb"), nil)
	return s, bin, err
}

func startPostgres(ctx context.Context, initdb string, settings []string) (*Server, error) {
	port, err := ReservePort()
	if err != nil {
		return nil, err
	}
	// Other users of the machine can reach the port, so it has a password.
	password := rand.Text()
	s := &Server{name: "Postgres", gentle: syscall.SIGINT, abrupt: syscall.SIGQUIT}
	s.prepare = func() error { return s.createCluster(ctx, initdb, password) }
	s.URL = fmt.Sprintf("postgres://postgres:%s@127.0.0.1:%s/postgres?sslmode=disable", password, port)
	s.command = []string{filepath.Join(filepath.Dir(initdb), "postgres"), "-D", "data", "-p", port}
	defaults := []string{"listen_addresses=127.0.0.1", "unix_socket_directories=", "max_connections=500"}
	for _, setting := range append(defaults, settings...) {
		s.command = append(s.command, "-c", setting)
	}
	s.ready = connects(s.URL)
	return s.launch(ctx)
}

func (s *Server) createCluster(ctx context.Context, initdb, password string) error {
	if err := s.writeFiles(map[string]string{"password": password}); err != nil {
		return err
	}
	// Checking a SCRAM password costs the server more than most tests' queries do, at every connection.
	output, err := s.cmd(ctx, initdb, "--pgdata=data", "--username=postgres", "--pwfile=password",
		"--auth=md5", "--encoding=UTF8", "--no-locale", "--no-sync").CombinedOutput()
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
