package migrate

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// Postgres's default privileges can give every new table to a role that serves the
// web, as on Supabase. This file keeps the tables from inheriting them, and finds those that have.

// ownRole is true if the grantee of acl could be the role of one of the owner's programs:
// some login has its rights and not the owner's. A web role is reached only by SET ROLE.
const ownRole = `EXISTS (SELECT FROM pg_roles login WHERE acl.grantee <> 0 AND login.rolcanlogin
            AND pg_has_role(login.oid, acl.grantee, 'USAGE') AND NOT pg_has_role(login.oid, %s, 'USAGE'))`

// granteeName is the grantee of acl, as GRANT and REVOKE take it.
const granteeName = `CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END`

// defaults ends a query of the default privileges that a script must not pass on. It leaves out
// those of a program that may already write the tables, which would otherwise break at an upgrade.
var defaults = `FROM pg_default_acl, aclexplode(defaclacl) acl
        WHERE pg_get_userbyid(defaclrole) = current_user AND acl.grantee <> defaclrole
          AND defaclnamespace IN (0, quote_ident(current_schema())::regnamespace)
          AND (defaclobjtype IN ('r', 'S') OR defaclobjtype = 'f' AND acl.grantee <> 0)
          AND NOT (EXISTS (SELECT FROM patrolsync_schema) AND EXISTS (SELECT FROM pg_class, aclexplode(relacl) held
            WHERE oid = 'patrolsync_schema'::regclass AND held.grantee = acl.grantee AND held.privilege_type = 'UPDATE')
            AND ` + fmt.Sprintf(ownRole, "defaclrole") + `)`

// revokeDefaults ends a first script, which may be run outside a transaction, and so must
// not suspend the defaults: a failure would lose them. Its argument lists what the script has made.
var revokeDefaults = `-- Take back what default privileges have granted on the objects above.
DO $$
DECLARE
    v_schema regnamespace := quote_ident(current_schema());
    v_names  name[] := ARRAY[%s];
    v_object text;
    v_role   text;
    v_roles  text[] := ARRAY(SELECT DISTINCT ` + granteeName + `
        ` + defaults + `);
BEGIN
    IF NOT EXISTS (SELECT FROM patrolsync_schema) THEN
        v_names := v_names || 'patrolsync_schema'::name;
    END IF;
    FOR v_object, v_role IN
        WITH made AS (SELECT oid FROM pg_class WHERE relnamespace = v_schema AND relname = ANY (v_names) AND relkind <> 'i')
        SELECT oid::regclass::text, role FROM unnest(v_roles) role, pg_class WHERE oid IN (TABLE made)
            OR relkind = 'S' AND oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refobjid IN (TABLE made))
        UNION SELECT 'ROUTINE ' || oid::regprocedure, role FROM unnest(v_roles) role, pg_proc
            WHERE pronamespace = v_schema AND proname = ANY (v_names) AND role <> 'PUBLIC'
    LOOP
        EXECUTE 'REVOKE ALL ON ' || v_object || ' FROM ' || v_role;
    END LOOP;
END $$;
`

// suspendDefaults starts an upgrade, and resumeDefaults ends it. Revoking afterwards would
// also take away what its steps grant. No other session sees the defaults change.
var suspendDefaults = `-- Suspend the default privileges until the end of this script.
SET LOCAL patrolsync.resume = ';';
DO $$
DECLARE
    v record;
BEGIN
    FOR v IN
        SELECT 'ALTER DEFAULT PRIVILEGES' || coalesce(' IN SCHEMA ' || nullif(defaclnamespace, 0)::regnamespace, '') AS command,
            acl.privilege_type || CASE defaclobjtype WHEN 'r' THEN ' ON TABLES' WHEN 'S' THEN ' ON SEQUENCES' ELSE ' ON FUNCTIONS' END AS what,
            ` + granteeName + ` AS role, acl.is_grantable
        ` + defaults + `
    LOOP
        IF current_setting('patrolsync.resume') = '' THEN
            RAISE 'run this script as one transaction';
        END IF;
        EXECUTE format('%s REVOKE %s FROM %s', v.command, v.what, v.role);
        PERFORM set_config('patrolsync.resume', format('%s %s GRANT %s TO %s %s;', current_setting('patrolsync.resume'),
            v.command, v.what, v.role, CASE WHEN v.is_grantable THEN 'WITH GRANT OPTION' END), true);
    END LOOP;
END $$;
`

const resumeDefaults = "DO $$ BEGIN EXECUTE current_setting('patrolsync.resume'); END $$;\n"

// inheritedGrants returns a query of the REVOKE statements that would close the named
// objects in a schema, and all whose names start with patrolsync_. An object is open to a
// role that holds all that the owner's defaults give it. Those may since have been
// dropped, so it is also open to a web role that may truncate it. A row's web says that its
// roles are web roles which the defaults still name.
func inheritedGrants(namespace, names string) string {
	return `WITH ours AS (
            SELECT c.oid FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
            WHERE nspname = ` + namespace + ` AND (relname IN (` + names + `) OR starts_with(relname, 'patrolsync_'))
        ), held AS (
            SELECT format('%s.%I', relnamespace::regnamespace, relname) AS object, ` + granteeName + ` AS role,
                NOT ` + fmt.Sprintf(ownRole, "relowner") + ` AS web,
                bool_or(acl.privilege_type = 'TRUNCATE') AS everything,
                coalesce(array_agg(acl.privilege_type) @> (
                    SELECT array_agg(given.privilege_type) FROM pg_default_acl, aclexplode(defaclacl) given
                    WHERE defaclrole = relowner AND defaclnamespace IN (0, relnamespace) AND given.grantee = acl.grantee
                      AND defaclobjtype::text = CASE relkind WHEN 'S' THEN 'S' ELSE 'r' END), false) AS inherited
            FROM pg_class, aclexplode(relacl) acl
            WHERE (oid IN (TABLE ours)
                OR relkind = 'S' AND oid IN (SELECT objid FROM pg_depend WHERE classid = 'pg_class'::regclass AND refobjid IN (TABLE ours)))
              AND acl.grantee <> relowner AND pg_get_userbyid(acl.grantee) <> current_user
            GROUP BY relnamespace, relname, relkind, relowner, acl.grantee
        )
        SELECT web, string_agg(statement, ' ' ORDER BY statement) AS statements FROM (
            SELECT bool_or(web AND inherited) AS web,
                format('REVOKE ALL ON %s FROM %s CASCADE;', string_agg(object, ', ' ORDER BY object), role) AS statement
            FROM held WHERE inherited OR web AND everything GROUP BY role
        ) roles GROUP BY web ORDER BY web`
}

const (
	openToTheWeb = "default privileges have opened the tables to a role that no program logs in as, such as a web role"
	openToOthers = "other roles have rights on the tables that seem to come from default privileges; unless they are meant to, revoke them"
)

// refuseInherited stops an upgrade of tables that are open to a web role, whose grants its steps
// could copy. It does not revoke them, since a trigger of the user's may rely on one.
func refuseInherited(names string) string {
	return `-- Stop if the tables have inherited a web role's default privileges.
DO $$
DECLARE
    v record;
BEGIN
    FOR v IN
        ` + inheritedGrants("current_schema()", names) + `
    LOOP
        IF v.web THEN
            RAISE '` + openToTheWeb + `. Run this, grant back only what the role needs, and migrate again: %', v.statements;
        END IF;
        RAISE WARNING '` + openToOthers + `: %', v.statements;
    END LOOP;
END $$;
`
}

// logged holds the statements that have been logged, since a program checks several packages' tables, some twice.
var logged sync.Map

// warnOfInherited logs how to close tables that have inherited default privileges, under an
// earlier release or in a restore. It does not stop a program whose tables are up to date.
func (s Schema) warnOfInherited(ctx context.Context, db Querier, d Dialect) error {
	if d != Postgres {
		return nil
	}
	names, err := s.objects(d)
	if err != nil {
		return err
	}
	namespace, err := s.Locate(ctx, db)
	if err != nil {
		return err
	}
	rows, err := db.QueryContext(ctx, inheritedGrants("$1", names), slices.Concat(s.QueryOptions, []any{namespace})...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		var (
			web        bool
			statements string
		)
		if err := rows.Scan(&web, &statements); err != nil {
			return err
		}
		message := openToOthers
		if web {
			message = openToTheWeb
		}
		if _, again := logged.LoadOrStore(statements, true); !again {
			slog.WarnContext(ctx, message, "event", "tables_open", "component", s.Name, "run", statements)
		}
	}
	return rows.Err()
}
