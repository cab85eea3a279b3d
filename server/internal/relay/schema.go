package relay

import (
	"errors"
	"fmt"
	"strings"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

type schemaCommand struct {
	Dialect string         `arg:"" enum:"postgres,sqlite" help:"postgres or sqlite."`
	From    int            `help:"The version that the database has, as patrolsync_schema gives it for outbox. 0 is an empty database."`
	Format  migrate.Format `default:"sql" enum:"sql,goose,golang-migrate,golang-migrate-down" help:"sql, goose, golang-migrate or golang-migrate-down."`
	Schema  string         `env:"OUTBOX_SCHEMA" help:"The Postgres schema of the outbox. By default the search path decides."`
}

func (c *schemaCommand) Run(console Console) error {
	whole, steps, namespace := sqlstore.PostgresSchema, pgstore.Script, strings.TrimSpace(c.Schema)
	if c.Dialect == "sqlite" {
		if namespace != "" {
			return errors.New("OUTBOX_SCHEMA is for Postgres: SQLite has no schemas")
		}
		whole, steps = sqlstore.SQLiteSchema, sqlitestore.Script
	}
	script, err := steps(c.From)
	if err != nil {
		return err
	}
	if c.From == 0 && namespace == "" {
		script = whole() // It has the locker's table too, which is found only by the search path.
	}
	_, err = fmt.Fprint(console.Out, c.Format.File(migrate.Dialect(c.Dialect), script, namespace, c.From > 0))
	return err
}
