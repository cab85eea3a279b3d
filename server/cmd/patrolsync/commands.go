package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/demo"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

type demoCommand struct {
	demo.Options `embed:""`
}

func (d *demoCommand) Run(ctx context.Context, c console) error {
	return demo.Run(ctx, d.Options, c.out, cli.NewLogger(c.log, cli.Log{Format: "text"}))
}

type serveCommand struct {
	app.Config `embed:""`
}

func (s *serveCommand) Run(ctx context.Context, c console) error {
	log := cli.NewLogger(c.log, s.Log)
	slog.SetDefault(log) // A migration that waits for a lock says so there.
	for _, warning := range c.misspelt {
		log.Warn(warning, "component", "server", "event", "setting_ignored")
	}
	if err := checkNotCopiedOver(s.Storage.Database); err != nil {
		return err
	}
	s.Misspelt = c.misspelt
	return app.Run(ctx, s.Config, log, nil)
}

type migrateCommand struct {
	app.Database `embed:""`
}

func (m *migrateCommand) Run(ctx context.Context, c console) error {
	if err := checkNotCopiedOver(m.Database); err != nil {
		return err
	}
	db, err := app.OpenDatabase(ctx, m.DatabaseURL)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.out, "The schema is up to date.")
	return errors.Join(err, db.Close())
}

type openAPICommand struct {
	Operator bool `help:"Print that of the operator API."`
}

func (o *openAPICommand) Run(c console) error {
	describe := app.Document
	if o.Operator {
		describe = app.OperatorDocument
	}
	doc, err := describe()
	if err != nil {
		return err
	}
	document, err := httpapi.DocumentJSON(doc)
	if err != nil {
		return err
	}
	_, err = c.out.Write(document)
	return err
}
