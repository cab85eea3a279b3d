// Package text makes strings from outside safe to store.
package text

import (
	"strings"
	"unicode/utf8"
)

// Storable reports whether both databases keep s exactly: it is UTF-8 with no NUL.
func Storable(s string) bool { return utf8.ValidString(s) && !strings.ContainsRune(s, 0) }

// Clean replaces what is not Storable in s, and cuts it to at most limit bytes
// at the start of a character.
func Clean(s string, limit int) string {
	s = strings.ReplaceAll(strings.ToValidUTF8(s, "\uFFFD"), "\x00", "\uFFFD")
	if len(s) <= limit {
		return s
	}
	for limit > 0 && !utf8.RuneStart(s[limit]) {
		limit--
	}
	return s[:limit]
}
