package httpapi

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// MaxName is the most characters in a name that a leader gives to something.
const MaxName = 60

// Name returns what a leader typed as a name, on one line and with no spare space.
func Name(field, typed string) (string, error) { return Line(field, typed, MaxName) }

// Line is Name with another limit on its characters.
func Line(field, typed string, limit int) (string, error) {
	name := strings.Join(strings.Fields(typed), " ")
	if !strings.ContainsFunc(name, visible) || utf8.RuneCountInString(name) > limit {
		return "", Invalid("The %s must have 1 to %d characters.", field, limit).About(field)
	}
	if !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl) {
		return "", Invalid("The %s has a character that cannot be shown. Type it again.", field).About(field)
	}
	return name, nil
}

// visible is false for spaces and for the characters that only join, style or
// direct others, which deleting an emoji or pasting from a chat can leave behind.
func visible(r rune) bool {
	return !unicode.In(r, unicode.White_Space, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point)
}
