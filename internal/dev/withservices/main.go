// Command withservices runs a command with TEST_DATABASE_URL and TEST_REDIS_URL
// set. For each that is not set already it starts a private server, and removes
// it when the command ends.
//
// With -postgres 13 it starts that version from conda-forge instead, whatever is set,
// and no Redis. Where it cannot be had the command is skipped, or in CI fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	err := run(ctx, os.Args[1:])
	stop()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() > 0 && errors.Is(err, errCommand) {
		os.Exit(exit.ExitCode())
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "withservices:", err)
		os.Exit(1)
	}
}

var errCommand = errors.New("the command failed")

func run(ctx context.Context, command []string) (err error) {
	if len(command) > 2 && command[0] == "-postgres" {
		return runOnVersion(ctx, command[1], command[2:])
	}
	if len(command) == 0 || strings.HasPrefix(command[0], "-") {
		return errors.New("usage: withservices [-postgres VERSION] COMMAND [ARGUMENT...]")
	}
	env := os.Environ()
	for _, need := range []struct {
		name, variable string
		start          func(context.Context, io.Writer, ...string) (*services.Server, error)
	}{
		{"Postgres", "TEST_DATABASE_URL", services.StartPostgres},
		{"Redis", "TEST_REDIS_URL", services.StartRedis},
	} {
		if os.Getenv(need.variable) != "" {
			continue
		}
		fmt.Fprintf(os.Stderr, "Starting a private %s, since %s is not set.\n", need.name, need.variable)
		server, startErr := need.start(ctx, os.Stderr)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, server.Close()) }()
		env = append(env, need.variable+"="+server.URL)
	}
	// A server that was named is not ours to restart, so those tests start their own.
	if err := services.Install(ctx, os.Stderr); err != nil {
		fmt.Fprintf(os.Stderr, "The tests that restart a server will be skipped: %v\n", err)
	}

	return runCommand(ctx, command, env)
}

func runOnVersion(ctx context.Context, major string, command []string) error {
	server, bin, err := services.StartPostgresVersion(ctx, os.Stderr, major)
	if errors.Is(err, services.ErrNoMicromamba) && os.Getenv("CI") == "" {
		fmt.Fprintf(os.Stderr, "Skipping: %v.\n", err)
		return nil
	}
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "Started a private Postgres %s.\n", major)
	// The path gives the tests this version's pg_dump, and this version for a server of their own.
	env := append(os.Environ(), "TEST_DATABASE_URL="+server.URL, "PATH="+bin+string(os.PathListSeparator)+os.Getenv("PATH"))
	return errors.Join(runCommand(ctx, command, env), server.Close())
}

func runCommand(ctx context.Context, command, env []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = env, os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%w: %w", errCommand, err)
	}
	return nil
}
