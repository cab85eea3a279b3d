// Package services runs a private Postgres, PgBouncer, Redis or NATS on a free loopback port,
// for tests, fault runs and benchmarks. It installs a program that is missing.
package services

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

// Server is one running program. It keeps its port and its directory from
// one start to the next, until Close. It is not safe for concurrent use.
type Server struct {
	// URL connects to the server.
	URL string

	name    string
	dir     string
	owner   *account
	command []string
	ready   func(context.Context) error
	// prepare, if set, fills the directory before the first start.
	prepare func() error
	// gentle and abrupt are the signals of Stop and Crash.
	gentle, abrupt syscall.Signal

	process *os.Process
	exited  chan struct{}
}

// launch gives a new server an empty directory, and starts it there.
func (s *Server) launch(ctx context.Context) (_ *Server, err error) {
	if s.dir, err = os.MkdirTemp("", "patrolsync-"+strings.ToLower(s.name)+"-"); err != nil {
		return nil, err
	}
	if s.prepare != nil {
		err = s.prepare()
	}
	if err == nil {
		err = s.Start(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Start starts a stopped server, and returns once it answers.
func (s *Server) Start(ctx context.Context) error {
	if s.process != nil {
		return fmt.Errorf("%s is already running", s.name)
	}
	logPath := filepath.Join(s.dir, "log")
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()

	// Not ctx: the server outlives the call that starts it.
	cmd := s.cmd(context.Background(), s.command...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return fmt.Errorf("start %s: %w", s.name, err)
	}
	exited := make(chan struct{})
	s.process, s.exited = cmd.Process, exited
	go func() {
		defer close(exited)
		_ = cmd.Wait() // awaitReady reports an early exit, with the log.
	}()

	if err := s.awaitReady(ctx); err != nil {
		s.Crash()
		output, _ := os.ReadFile(logPath)
		return fmt.Errorf("start %s: %w\n%s", s.name, err, output)
	}
	return nil
}

// Shell runs a script in the server's directory, as the user that the server runs as.
func (s *Server) Shell(ctx context.Context, script string) error {
	if output, err := s.cmd(ctx, "sh", "-c", script).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", script, err, output)
	}
	return nil
}

func (s *Server) cmd(ctx context.Context, command ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir = s.dir
	cmd.Env = append(os.Environ(), "LC_ALL=C")
	cmd.SysProcAttr = processAttributes(s.owner, s.abrupt)
	return cmd
}

func (s *Server) awaitReady(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := s.ready(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("it exited")
		case <-ctx.Done():
			return errors.Join(ctx.Err(), err)
		case <-time.After(25 * time.Millisecond):
		}
	}
}

// Stop shuts the server down cleanly, dropping its clients.
func (s *Server) Stop() { s.end(s.gentle) }

// Crash ends the server with no shutdown, so that its next start has to recover.
func (s *Server) Crash() { s.end(s.abrupt) }

// Restart is Stop and then Start.
func (s *Server) Restart(ctx context.Context) error {
	s.Stop()
	return s.Start(ctx)
}

// Close ends the server and deletes its data.
func (s *Server) Close() error {
	s.Crash()
	return os.RemoveAll(s.dir)
}

func (s *Server) end(signal syscall.Signal) {
	if s.process == nil {
		return
	}
	if s.process.Signal(signal) != nil {
		_ = s.process.Kill() // It has gone already, or the platform has no signals.
	}
	select {
	case <-s.exited:
	case <-time.After(stopTimeout):
		_ = s.process.Kill()
		<-s.exited
	}
	s.process = nil
}

// locate returns the program's path, installing it if need be, and a port for it.
func (p program) locate(ctx context.Context, out io.Writer) (binary, port string, err error) {
	if binary, err = p.ensure(ctx, out); err == nil {
		port, err = ReservePort()
	}
	return binary, port, err
}
