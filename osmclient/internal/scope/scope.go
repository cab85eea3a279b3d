// Package scope knows the OAuth scopes that OSM has.
package scope

import (
	"fmt"
	"regexp"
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
