package migrate

import (
	"strings"
	"testing"
	"testing/fstest"
)

func TestEmptyDatabaseGetsTodaysSchemaInPlaceOfTheSteps(t *testing.T) {
	s := Schema{Name: "notes", Files: fstest.MapFS{
		"migrations/0001_a.sql": {Data: []byte("<first>")},
		"migrations/0002_b.sql": {Data: []byte("<second>")},
		"schema.postgres.sql":   {Data: []byte("<whole>")},
	}}
	for _, c := range []struct {
		dialect Dialect
		from    int
		want    string
	}{
		{Postgres, 0, "<whole>"},
		{Postgres, 1, "<second>"},
		{SQLite, 0, "<first><second>"},
	} {
		script, err := s.Script(c.dialect, c.from)
		if err != nil {
			t.Fatal(err)
		}
		for _, part := range []string{"<first>", "<second>", "<whole>"} {
			if strings.Contains(script, part) != strings.Contains(c.want, part) {
				t.Errorf("%s from %d: want only %s in\n%s", c.dialect, c.from, c.want, script)
			}
		}
		if !strings.Contains(script, "('notes', 2)") {
			t.Errorf("%s from %d does not record version 2:\n%s", c.dialect, c.from, script)
		}
	}
}
