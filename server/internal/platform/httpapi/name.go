package httpapi

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the most characters in a name that a leader gives to something.
const MaxName = 60

// Name returns what a leader typed as a name, on one line and with no spare space.
func Name(field, typed string) (string, error) {
	name := strings.Join(strings.Fields(typed), " ")
	if n := utf8.RuneCountInString(name); n == 0 || n > MaxName {
		return "", Invalid("The %s must have 1 to %d characters.", field, MaxName).About(field)
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", Invalid("The %s has a character that cannot be shown. Type it again.", field).About(field)
	}
	return name, nil
}
