// Command outbox-relay delivers the messages that any program inserts into an
// outbox table: to an HTTP endpoint, Kafka, NATS JetStream, Google Pub/Sub or
// Redis Streams.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"

	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/relay"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	console := relay.Console{In: os.Stdin, Out: os.Stdout, Log: os.Stderr, Terminal: term.IsTerminal(int(os.Stderr.Fd()))}
	if err := run(ctx, os.Args[1:], os.Getenv, console); err != nil {
		fmt.Fprintln(os.Stderr, "outbox-relay:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, getenv func(string) string, console relay.Console) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := cli.Program{
		Name: "outbox-relay", Grammar: &relay.Commands{}, Getenv: getenv, Stdout: console.Out,
		Environ: os.Environ(), Warn: func(warning string) { _, _ = fmt.Fprintln(console.Log, "outbox-relay:", warning) },
		Description: "Delivers the messages of an outbox table, at least once. " +
			"Each setting is a flag, or the environment variable named in brackets.",
	}.Parse(args)
	if command == nil || err != nil {
		return err
	}
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(console)
}
