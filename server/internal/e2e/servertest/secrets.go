package servertest

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

func (c *Cluster) addSecret(secret string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.secrets = append(c.secrets, secret)
}

// Secrets returns what no stored or logged text may hold: the tokens, cookies and codes seen so far.
func (c *Cluster) Secrets() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.secrets)
}

func (c *Cluster) checkSecrets() {
	for place, content := range map[string]string{"the log": c.Logs.String(), "the database": c.Dump(), "Redis": c.dumpRedis()} {
		for _, secret := range c.secrets {
			assert.False(c.t, strings.Contains(content, secret), "%s holds %q", place, secret)
		}
	}
}

// Dump returns every row of the database, as text.
func (c *Cluster) Dump() string {
	url := c.Settings["DATABASE_URL"]
	db, err := sqldb.Open(context.Background(), url)
	require.NoError(c.t, err)
	defer db.Close()
	tables := "SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1"
	if _, ok := sqldb.SQLitePath(url); ok {
		tables = "SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY 1"
	}
	var dump strings.Builder
	for _, table := range c.rows(db, tables) {
		for _, row := range c.rows(db, "SELECT * FROM "+table) {
			fmt.Fprintf(&dump, "%s: %s\n", table, row)
		}
	}
	return dump.String()
}

func (c *Cluster) rows(db *sql.DB, query string) (lines []string) {
	rows, err := db.Query(query)
	require.NoError(c.t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	require.NoError(c.t, err)
	for rows.Next() {
		cells, texts := make([]any, len(columns)), make([]string, len(columns))
		for i := range cells {
			cells[i] = new(sql.NullString)
		}
		require.NoError(c.t, rows.Scan(cells...))
		for i, cell := range cells {
			texts[i] = cell.(*sql.NullString).String
		}
		lines = append(lines, strings.Join(texts, " "))
	}
	require.NoError(c.t, rows.Err())
	return lines
}

func (c *Cluster) dumpRedis() string {
	if c.Redis == nil {
		return ""
	}
	ctx, client := context.Background(), c.Redis.Client
	keys, err := client.Do(ctx, client.B().Keys().Pattern(c.Redis.Prefix+"*").Build()).AsStrSlice()
	require.NoError(c.t, err)
	var dump strings.Builder
	for _, key := range keys {
		value, _ := client.Do(ctx, client.B().Get().Key(key).Build()).ToString() // It may have expired.
		fmt.Fprintf(&dump, "%s: %s\n", key, value)
	}
	return dump.String()
}
