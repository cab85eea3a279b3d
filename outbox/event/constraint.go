package event

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

// inOutboxSchema runs statements in the outbox's schema, and leaves the search path as it
// found it. Its arguments are the name of the schema, which may be empty, and the statements.
const inOutboxSchema = `DO $constraint$
DECLARE
    v_path    text := current_setting('search_path');
    v_named   name := E'%s';
    v_schemas text[] := ARRAY(
        SELECT quote_ident(nspname) FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        WHERE relname = 'outbox_messages' AND CASE
            WHEN v_named <> '' THEN nspname = v_named
            WHEN to_regclass('outbox_messages') IS NOT NULL THEN c.oid = to_regclass('outbox_messages')
            ELSE EXISTS (SELECT FROM pg_class WHERE relname = 'patrolsync_schema' AND relnamespace = n.oid) END);
BEGIN
IF cardinality(v_schemas) = 0 THEN
    RAISE 'there is no outbox in %%: run its migration first', coalesce(nullif(v_named, ''), 'this database');
ELSIF cardinality(v_schemas) > 1 THEN
    RAISE 'there is an outbox in each of %%: use PostgresConstraintIn to name one', array_to_string(v_schemas, ', ');
END IF;
PERFORM set_config('search_path', v_schemas[1], true);
%sPERFORM set_config('search_path', v_path, true);
END $constraint$;
`

// escapeText writes text for an escape string inside dollar quotes.
var escapeText = strings.NewReplacer(`\`, `\\`, `'`, `''`, `$`, `\044`)

// Postgres's JSON operators refuse a document that holds an escaped NUL anywhere.
const constraintSQL = `CREATE OR REPLACE FUNCTION %[1]s() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    version text := (replace(NEW.payload::text, chr(92) || 'u0000', chr(92) || 'u0001')::json -> 'version')::text;
BEGIN
    IF (substring(NEW.partition_key FROM '^([^/]+)/.') || ' ' || NEW.event_type || ' ' || version = ANY (ARRAY[%[3]s
    ]::text[])) IS NOT TRUE THEN
        RAISE check_violation USING CONSTRAINT = '%[1]s', MESSAGE = format(
            'undeclared event type: %%L version %%s with the key %%L', NEW.event_type, coalesce(left(version, 20), 'NULL'), NEW.partition_key);
    END IF;
    RETURN NULL;
END $$;
DROP TRIGGER IF EXISTS %[1]s ON outbox_messages;
CREATE CONSTRAINT TRIGGER %[1]s AFTER INSERT ON outbox_messages
FOR EACH ROW WHEN (NEW.topic = '%[2]s') EXECUTE FUNCTION %[1]s();
`

// PostgresConstraint returns SQL that makes Postgres refuse, as a check
// violation, any insert into the catalog's topic that is not a declared event.
// Run it after the outbox's migration, and again when the catalog changes. It
// applies to the outbox on the search path, or else to the database's only one.
//
// It is a constraint trigger. A CHECK would also judge every update, so that a
// stored event of a type since retired would stop its topic.
func (c *Catalog) PostgresConstraint() string { return c.PostgresConstraintIn("") }

// PostgresConstraintIn is [Catalog.PostgresConstraint] for the outbox in a schema, in a database that has several.
func (c *Catalog) PostgresConstraintIn(schema string) string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var allowed []string
	for d := range c.declared {
		// No name can hold a quote or a space.
		allowed = append(allowed, fmt.Sprintf("\n        '%s %s %d'", d.aggregate, d.name, d.version))
	}
	slices.Sort(allowed)
	topic := sha256.Sum256([]byte(c.topic))
	statements := fmt.Sprintf(constraintSQL, fmt.Sprintf("outbox_declared_events_%x", topic[:6]), c.topic, strings.Join(allowed, ","))
	return fmt.Sprintf(inOutboxSchema, escapeText.Replace(schema), statements)
}
