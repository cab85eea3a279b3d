// Package scope knows the OAuth scopes that OSM has.
package scope

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

const (
	areas      = "administration|attendance|badge|event|finance|flexirecord|member|programme|quartermaster"
	adminAreas = "administration|finance"
)

var known = regexp.MustCompile(`^section:((` + areas + `):(read|write)|(` + adminAreas + `):admin)$`)

// Check returns an error unless OSM has the scope.
func Check(scope string) error {
	if known.MatchString(scope) {
		return nil
	}
	return fmt.Errorf("there is no scope %q: write section:<%s>:<read|write>, or section:<%s>:admin", scope, areas, adminAreas)
}

// Clean returns the scopes in order and once each, or the default if there are
// none. It also takes a list in one string, as it may come from a setting.
func Clean(given []string) ([]string, error) {
	scopes := strings.FieldsFunc(strings.ToLower(strings.Join(given, " ")), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	for _, s := range scopes {
		if err := Check(s); err != nil {
			return nil, err
		}
	}
	if len(scopes) == 0 {
		return []string{"section:member:write"}, nil
	}
	slices.Sort(scopes)
	return slices.Compact(scopes), nil
}
