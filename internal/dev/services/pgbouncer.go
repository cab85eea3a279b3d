package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"

	"github.com/jackc/pgx/v5"
)

var pgbouncerProgram = program{
	name: "PgBouncer", binary: "pgbouncer", apt: "pgbouncer", brew: "pgbouncer", conda: "pgbouncer", dirs: []string{"/usr/sbin"},
}

// PgBouncerInstalled reports whether StartPgBouncer would install nothing.
func PgBouncerInstalled() bool { return pgbouncerProgram.find() != "" }

// StartPgBouncer starts a PgBouncer in front of a database, with three connections
// to it. mode is its pool_mode. If it has to install PgBouncer, it says so on out.
func StartPgBouncer(ctx context.Context, out io.Writer, databaseURL, mode string) (*Server, error) {
	binary, port, err := pgbouncerProgram.locate(ctx, out)
	if err != nil {
		return nil, err
	}
	db, err := pgx.ParseConfig(databaseURL)
	if err != nil {
		return nil, err
	}
	size := 3
	if mode == "session" { // Each client keeps its connection.
		size = 50
	}
	s := &Server{name: "PgBouncer", gentle: syscall.SIGINT, abrupt: syscall.SIGKILL, command: []string{binary, "pgbouncer.ini"}}
	s.URL = fmt.Sprintf("postgres://%s:%s@127.0.0.1:%s/%s?sslmode=disable", db.User, db.Password, port, db.Database)
	s.ready = connects(s.URL)
	files := map[string]string{
		"users": fmt.Sprintf("%q %q\n", db.User, db.Password),
		"pgbouncer.ini": fmt.Sprintf("[databases]\n* = host=%s port=%d\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = %s\n"+
			"unix_socket_dir =\nauth_type = plain\nauth_file = users\npool_mode = %s\ndefault_pool_size = %d\n",
			db.Host, db.Port, port, mode, size),
	}
	s.prepare = func() error { return s.writeFiles(files) }
	return s.launch(ctx)
}

// writeFiles writes private files into the server's directory. Postgres and PgBouncer
// refuse to run as root, so for root it also hands the server to another user.
func (s *Server) writeFiles(files map[string]string) (err error) {
	paths := []string{s.dir}
	for name, content := range files {
		paths = append(paths, filepath.Join(s.dir, name))
		if err := os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600); err != nil {
			return err
		}
	}
	if os.Geteuid() != 0 {
		return nil
	}
	if s.owner, err = lookUp("nobody"); err != nil {
		return err
	}
	for _, path := range paths {
		err = errors.Join(err, s.owner.own(path))
	}
	return err
}

func connects(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		conn, err := pgx.Connect(ctx, url)
		if err != nil {
			return err
		}
		return conn.Close(ctx)
	}
}
