// Command patrolsync is the reference server: leaders award points to patrols,
// and each award reaches Online Scout Manager exactly once.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

type commands struct {
	Version cli.VersionFlag `help:"Print the version."`

	Demo      demoCommand      `cmd:"" help:"Run the server against a fake OSM, on loopback, with no settings."`
	Serve     serveCommand     `cmd:"" help:"Run the server."`
	Migrate   migrateCommand   `cmd:"" help:"Bring the database's schema up to date, as serve does when it starts."`
	OpenAPI   openAPICommand   `cmd:"" name:"openapi" help:"Print the OpenAPI document."`
	Doctor    doctorCommand    `cmd:"" help:"Check the settings, the database, Redis and OSM's block, and print the redirect URI."`
	Backup    backupCommand    `cmd:"" help:"Copy the SQLite database, also while the server runs."`
	Restore   restoreCommand   `cmd:"" help:"Put a backup in the place of the SQLite database, while the server is stopped. The old database is kept in a folder beside it."`
	Restored  restoredCommand  `cmd:"" help:"Mark a database that was restored in another way, such as from a disk image."`
	Unblock   unblockCommand   `cmd:"" help:"Let the server call OSM again, once OSM has lifted its block."`
	Leaders   leadersCommand   `cmd:"" help:"List the leaders who have a login or are named in the history, with their ids."`
	Caretaker caretakerCommand `cmd:"" help:"Name a leader who may look after the server from the app, beside any who already do."`
	Forget    forgetCommand    `cmd:"" help:"End a leader's sessions, passes, links and login, and take their name out of the history."`
}

// console is where a command writes: results to out, and logs to log.
type console struct {
	out, log io.Writer
	// misspelt has the warnings about variables that look meant as settings.
	misspelt []string
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// A second signal then ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := run(ctx, os.Args[1:], os.Getenv, console{out: os.Stdout, log: os.Stderr}); err != nil {
		fmt.Fprintln(os.Stderr, "patrolsync:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, args []string, getenv func(string) string, c console) error {
	if len(args) == 0 {
		args = []string{"--help"}
	}
	command, err := cli.Program{
		Name: "patrolsync", Grammar: &commands{}, Getenv: getenv, Stdout: c.out,
		Environ: os.Environ(), Warn: func(warning string) { c.misspelt = append(c.misspelt, warning) },
		Description: "Takes leaders' patrol points to Online Scout Manager (OSM), exactly once. " +
			"Each setting is a flag, or the environment variable named in brackets. The flag wins, and a blank value means the default. " +
			"Durations are written as 500ms, 15s or 192h.",
	}.Parse(args)
	// These two give the warnings in their own formats.
	if err != nil || command != nil && command.Command() != "serve" && command.Command() != "doctor" {
		for _, warning := range c.misspelt {
			_, _ = fmt.Fprintln(c.log, "patrolsync:", warning)
		}
	}
	if command == nil || err != nil {
		return err
	}
	command.BindTo(ctx, (*context.Context)(nil))
	return command.Run(c)
}
