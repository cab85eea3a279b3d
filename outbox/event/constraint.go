package event

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
)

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
// Run it after the outbox's migration, and again when the catalog changes.
//
// It is a constraint trigger. A CHECK would also judge every update, so that a
// stored event of a type since retired would stop its topic.
func (c *Catalog) PostgresConstraint() string {
	c.mu.RLock()
	defer c.mu.RUnlock()
	var allowed []string
	for d := range c.declared {
		// No name can hold a quote or a space.
		allowed = append(allowed, fmt.Sprintf("\n        '%s %s %d'", d.aggregate, d.name, d.version))
	}
	slices.Sort(allowed)
	topic := sha256.Sum256([]byte(c.topic))
	return fmt.Sprintf(constraintSQL, fmt.Sprintf("outbox_declared_events_%x", topic[:6]), c.topic, strings.Join(allowed, ","))
}
