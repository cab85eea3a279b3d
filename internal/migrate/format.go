package migrate

// Format is the form of a script that a migration tool takes.
type Format string

// The formats.
const (
	// Plain is for psql or sqlite3.
	Plain Format = "sql"
	// Goose is one statement between goose's annotations, which keep it from splitting a function's body.
	Goose Format = "goose"
	// GolangMigrate is an up file for golang-migrate, which runs it as one transaction.
	GolangMigrate Format = "golang-migrate"
	// GolangMigrateDown is its down file. Without one, golang-migrate goes down a version and does nothing.
	GolangMigrateDown Format = "golang-migrate-down"
)

// createSchema creates the one schema that the search path names. IF NOT EXISTS
// would ask for the right to create schemas even where this one exists.
const createSchema = `DO $$ BEGIN
    IF current_schema() IS NULL THEN
        EXECUTE 'CREATE SCHEMA ' || current_setting('search_path');
    END IF;
END $$;

`

// Wrap returns a script from [Schema.Script] in the format. upgrade says that it
// starts from tables that may be in use. If namespace is set, the script makes its
// tables in that Postgres schema, and then leaves the search path as it found it.
func (f Format) Wrap(script, namespace string, upgrade bool) string {
	if namespace != "" {
		first := readCommitted
		if !upgrade {
			first, script = "", createSchema+script
		}
		script = first + "SELECT set_config('patrolsync.search_path', current_setting('search_path'), true);\n" +
			"SET LOCAL search_path = " + Quote(namespace) + ";\n\n" + script +
			"\nSELECT set_config('search_path', current_setting('patrolsync.search_path'), true);\n"
	}
	switch {
	case f == Goose:
		return "-- +goose Up\n-- +goose StatementBegin\n" + script + "-- +goose StatementEnd\n"
	case f == Plain && (upgrade || namespace != ""):
		return "BEGIN;\n" + script + "COMMIT;\n"
	}
	return script
}

const noDowngrade = "the outbox has no downgrade, since that would delete messages: restore a backup instead"

// refusals fail with noDowngrade. SQLite can raise an error only in a trigger or a constraint.
var refusals = map[Dialect]string{
	Postgres: "DO $$ BEGIN RAISE '" + noDowngrade + "'; END $$;\n",
	SQLite: "CREATE TEMP TABLE IF NOT EXISTS patrolsync_down (refused CONSTRAINT " + Quote(noDowngrade) + " CHECK (false));\n" +
		"INSERT INTO patrolsync_down VALUES (1);\n",
}

// File is [Format.Wrap] with the way down, for a tool that has one. That refuses: a tool takes
// a missing one for a success, and its next way up fails on the tables that are still there.
func (f Format) File(d Dialect, script, namespace string, upgrade bool) string {
	switch f {
	case Goose:
		return f.Wrap(script, namespace, upgrade) + "\n-- +goose Down\n-- +goose StatementBegin\n" + refusals[d] + "-- +goose StatementEnd\n"
	case GolangMigrateDown:
		return refusals[d]
	}
	return f.Wrap(script, namespace, upgrade)
}
