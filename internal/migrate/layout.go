package migrate

import (
	"regexp"
	"slices"
	"strings"
)

// A layout is a set of tables, each with the names of its columns.
type layout map[string]map[string]bool

// These read SQL as the migrations write it: keywords are in upper case, names
// are in lower case, and a statement that changes a table starts its line.
var (
	commentOrText = regexp.MustCompile(`--.*|'[^']*'`)
	tableChange   = regexp.MustCompile(`(?m)^(CREATE|ALTER|DROP) (?:UNLOGGED )?TABLE (?:IF (?:NOT )?EXISTS )?(\w+)([^;]*);`)
	parentheses   = regexp.MustCompile(`\([^()]*\)`)
	columnChange  = regexp.MustCompile(`^\s*(?:(ADD|DROP|RENAME) (?:COLUMN )?(?:IF (?:NOT )?EXISTS )?)?([a-z]\w*)(?: TO (\w+))?`)
	newObject     = regexp.MustCompile(`(?:CREATE (?:OR REPLACE |UNLOGGED )?(?:TABLE|VIEW|SEQUENCE|FUNCTION|PROCEDURE)(?: IF NOT EXISTS)?|RENAME TO) ([a-z]\w*)`)
)

// apply changes l as script changes a database.
func (l layout) apply(script string) {
	for _, match := range tableChange.FindAllStringSubmatch(commentOrText.ReplaceAllString(script, ""), -1) {
		verb, table, rest := match[1], match[2], strings.TrimSpace(match[3])
		switch renamed, renames := strings.CutPrefix(rest, "RENAME TO "); {
		case verb == "CREATE":
			l[table] = map[string]bool{}
			l.changeColumns(table, strings.TrimPrefix(rest, "("))
		case verb == "DROP":
			for name := range strings.FieldsSeq(strings.ReplaceAll(table+" "+rest, ",", " ")) {
				delete(l, name)
			}
		case l[table] == nil: // It belongs to another package.
		case renames:
			l[renamed] = l[table]
			delete(l, table)
		default:
			l.changeColumns(table, rest)
		}
	}
}

// changeColumns takes the list of a CREATE TABLE or of an ALTER TABLE.
func (l layout) changeColumns(table, list string) {
	for parentheses.MatchString(list) {
		list = parentheses.ReplaceAllString(list, "")
	}
	for item := range strings.SplitSeq(list, ",") {
		switch match := columnChange.FindStringSubmatch(item); {
		case match == nil:
		case match[1] == "DROP":
			delete(l[table], match[2])
		case match[1] == "RENAME":
			delete(l[table], match[2])
			l[table][match[3]] = true
		default:
			l[table][match[2]] = true
		}
	}
}

// objects returns, as a list in SQL, the names of the tables, views, sequences and functions that the scripts create.
func objects(scripts ...string) string {
	var names []string
	for _, script := range scripts {
		for _, match := range newObject.FindAllStringSubmatch(commentOrText.ReplaceAllString(script, ""), -1) {
			names = append(names, match[1])
		}
	}
	slices.Sort(names)
	return "'" + strings.Join(slices.Compact(names), "', '") + "'"
}
