package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/app/config"
	"github.com/patrolsync/patrolsync/server/internal/demo"
	"github.com/patrolsync/patrolsync/server/internal/platform/apidoc"
	"github.com/patrolsync/patrolsync/server/internal/platform/logging"
	"github.com/patrolsync/patrolsync/server/internal/platform/settings"
)

type demoCommand struct {
	demo.Ports `embed:""`
}

func (d *demoCommand) Run(ctx context.Context, c console) error {
	return demo.Run(ctx, d.Ports, c.out, logging.New(c.log, settings.Log{Format: "text"}))
}

type serveCommand struct {
	config.Config `embed:""`
}

func (s *serveCommand) Run(ctx context.Context, c console) error {
	return app.Run(ctx, s.Config, logging.New(c.log, s.Log), nil)
}

type migrateCommand struct {
	config.Database `embed:""`
}

func (m *migrateCommand) Run(ctx context.Context, c console) error {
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
	document, err := apidoc.JSON(doc)
	if err != nil {
		return err
	}
	_, err = c.out.Write(document)
	return err
}
