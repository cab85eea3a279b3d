package migrate_test

import (
	"bytes"
	"context"
	"crypto/rand"
	"database/sql"
	"encoding/json"
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
)

const (
	firstStep  = "CREATE TABLE notes (id bigint GENERATED ALWAYS AS IDENTITY);"
	secondStep = `CREATE TABLE tags (id serial);
CREATE VIEW tagged AS SELECT * FROM tags;
CREATE SEQUENCE edits;
CREATE FUNCTION one() RETURNS integer LANGUAGE sql AS 'SELECT 1';`
)

// site is a database with a web role and a worker's role. Its statements call them WEB and WORKER.
type site struct {
	*testing.T
	db          *sql.DB
	web, worker string
}

func newSite(t *testing.T) site {
	t.Helper()
	suffix := strings.ToLower(rand.Text())
	s := site{T: t, db: testenv.Open(t, testenv.PostgresDatabase(t, "")), web: "web_" + suffix, worker: "worker_" + suffix}
	s.exec("CREATE ROLE WEB; CREATE ROLE WORKER LOGIN")
	t.Cleanup(func() {
		roles := s.web + ", " + s.worker
		_, err := s.db.ExecContext(context.Background(), "DROP OWNED BY "+roles+"; DROP ROLE "+roles)
		require.NoError(t, err)
	})
	return s
}

func (s site) exec(statements string) {
	s.Helper()
	exec(s.T, s.db, strings.NewReplacer("WEB", s.web, "WORKER", s.worker).Replace(statements))
}

func (s site) openByDefault() {
	s.Helper()
	s.exec(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO WEB;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON SEQUENCES TO WEB WITH GRANT OPTION;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO WEB;
		ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC`)
}

func (s site) text(query string, args ...any) (text string) {
	s.Helper()
	require.NoError(s, s.db.QueryRowContext(s.Context(), query, args...).Scan(&text))
	return text
}

// reach lists the objects on which a role has a right. Everyone may call a function, so there only its own grants count.
func (s site) reach(role string) string {
	s.Helper()
	return s.text(`SELECT coalesce(string_agg(DISTINCT name, ' ' ORDER BY name), '') FROM (
		SELECT relname AS name FROM pg_class, aclexplode(relacl) WHERE relnamespace = 'public'::regnamespace AND grantee IN (0, $1::text::regrole)
		UNION SELECT proname FROM pg_proc, aclexplode(proacl) WHERE pronamespace = 'public'::regnamespace AND grantee = $1::text::regrole) objects`, role)
}

func (s site) defaults() string {
	s.Helper()
	return s.text(`SELECT string_agg(entry, ' ' ORDER BY entry) FROM (
		SELECT (defaclnamespace, defaclobjtype, acl)::text AS entry FROM pg_default_acl, aclexplode(defaclacl) acl) entries`)
}

func (s site) migrate(schema migrate.Schema) error {
	return schema.Migrate(s.Context(), s.db, migrate.Postgres)
}

// print applies the script that another tool would.
func (s site) print(schema migrate.Schema) error {
	versions, err := schema.Versions(s.Context(), s.db, migrate.Postgres)
	require.NoError(s, err)
	script, err := schema.Script(migrate.Postgres, versions[schema.Name])
	require.NoError(s, err)
	_, err = s.db.ExecContext(s.Context(), migrate.GolangMigrate.Wrap(script, "public", versions[schema.Name] > 0))
	return err
}

func eachWay(t *testing.T, test func(s site, apply func(migrate.Schema) error)) {
	t.Helper()
	t.Run("Migrate", func(t *testing.T) { s := newSite(t); test(s, s.migrate) })
	t.Run("Script", func(t *testing.T) { s := newSite(t); test(s, s.print) })
}

func TestNoPackagesTablesInheritDefaultPrivileges(t *testing.T) {
	eachWay(t, func(s site, apply func(migrate.Schema) error) {
		s.openByDefault()
		before := s.defaults()
		s.exec("CREATE TABLE theirs (id serial)")
		for _, schema := range append(packages(s.T, migrate.Postgres), notes(firstStep, secondStep)) {
			require.NoError(s, apply(schema))
		}
		require.Equal(s, "theirs theirs_id_seq", s.reach(s.web))
		require.Equal(s, before, s.defaults())
	})
}

func TestAnUpgradeKeepsExplicitGrantsAndInheritsNone(t *testing.T) {
	eachWay(t, func(s site, apply func(migrate.Schema) error) {
		require.NoError(s, apply(notes(firstStep)))
		s.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO WORKER; GRANT INSERT ON notes TO WEB")
		s.openByDefault()
		before := s.defaults()
		require.NoError(s, apply(notes(firstStep, secondStep+"GRANT SELECT ON tagged TO "+s.web+", "+s.worker+";")))
		require.Equal(s, "notes tagged", s.reach(s.web))
		require.Equal(s, "notes patrolsync_schema tagged", s.reach(s.worker))
		require.Equal(s, before, s.defaults())
	})
}

func TestAWorkerThatHasItsRightsByDefaultSurvivesAnUpgrade(t *testing.T) {
	eachWay(t, func(s site, apply func(migrate.Schema) error) {
		require.NoError(s, apply(notes(firstStep)))
		s.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO WORKER; ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO WORKER")
		require.NoError(s, apply(notes(firstStep, secondStep)))
		added := notes("CREATE TABLE added (id integer);")
		added.Name = "added"
		require.NoError(s, apply(added))
		require.Equal(s, "added notes patrolsync_schema tagged tags", s.reach(s.worker))
	})
}

// earlierRelease is the first step as a release ran it that let tables inherit.
const earlierRelease = firstStep + `CREATE TABLE patrolsync_schema (component text PRIMARY KEY, version integer NOT NULL);
	INSERT INTO patrolsync_schema VALUES ('notes', 1)`

func TestAnUpgradeOfTablesThatAreOpenToTheWebIsRefusedWithTheMend(t *testing.T) {
	eachWay(t, func(s site, apply func(migrate.Schema) error) {
		s.openByDefault()
		s.exec(earlierRelease)
		err := apply(notes(firstStep, secondStep))
		require.ErrorContains(s, err, "default privileges have opened the tables")
		s.exec(err.Error()[strings.Index(err.Error(), "REVOKE") : strings.LastIndex(err.Error(), ";")+1])
		require.NoError(s, apply(notes(firstStep, secondStep)))
		require.Empty(s, s.reach(s.web))
	})
}

func TestOpenTablesThatNeedNoUpgradeAreLoggedWithTheMend(t *testing.T) {
	for name, afterwards := range map[string]string{
		"a web role":           "",
		"a role that logs in":  "ALTER ROLE WEB LOGIN",
		"defaults now dropped": "ALTER DEFAULT PRIVILEGES IN SCHEMA public REVOKE ALL ON TABLES FROM WEB",
	} {
		for way, start := range map[string]func(site) error{
			"Migrate": func(s site) error { return s.migrate(notes(firstStep)) },
			"Require": func(s site) error { return notes(firstStep).Require(s.Context(), s.db, migrate.Postgres) },
		} {
			t.Run(name+" "+way, func(t *testing.T) {
				var log bytes.Buffer
				defer slog.SetDefault(slog.Default())
				slog.SetDefault(slog.New(slog.NewJSONHandler(&log, nil)))
				s := newSite(t)
				s.exec("ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO WEB;" + earlierRelease + ";" + afterwards)
				s.exec("GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO WORKER")
				require.NoError(t, start(s))
				require.NoError(t, start(s))

				var warning struct{ Run string }
				require.NoError(t, json.Unmarshal(log.Bytes(), &warning), "there is one line")
				s.exec(warning.Run)
				require.Empty(t, s.reach(s.web))
				require.Equal(t, "notes patrolsync_schema", s.reach(s.worker))
			})
		}
	}
}
