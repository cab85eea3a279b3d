package board

import (
	"crypto/rand"
	"encoding/binary"
	"slices"
	"strings"
	"unicode"
)

const (
	// alphabet is RFC 8628's: with no vowels a code spells no word, and it has no 0, O, 1 or I to confuse.
	alphabet   = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength = 8
	base       = uint64(len(alphabet))
	codeCount  = base * base * base * base * base * base * base * base
)

// NewCode returns a code for a person to type, as XXXX-XXXX.
func NewCode() string {
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return codeOf(binary.BigEndian.Uint64(random[:]))
}

// codeOf spells n modulo codeCount. A random n is from so many more than that, that all codes are as likely.
func codeOf(n uint64) string {
	letters := make([]byte, codeLength)
	for i := range letters {
		letters[i], n = alphabet[n%base], n/base
	}
	return withDash(letters)
}

// numberOf is the inverse of codeOf.
func numberOf(code string) (n uint64) {
	for _, letter := range slices.Backward([]byte(strings.ReplaceAll(code, "-", ""))) {
		n = n*base + uint64(strings.IndexByte(alphabet, letter))
	}
	return n
}

func withDash(letters []byte) string {
	return string(letters[:codeLength/2]) + "-" + string(letters[codeLength/2:])
}

// ParseCode returns what a person typed as XXXX-XXXX. Case does not
// matter, nor do spaces and dashes of any kind.
func ParseCode(typed string) (code string, ok bool) {
	letters := make([]byte, 0, codeLength)
	for _, r := range typed {
		if 'a' <= r && r <= 'z' {
			r = unicode.ToUpper(r)
		}
		switch {
		case unicode.IsSpace(r), unicode.In(r, unicode.Dash, unicode.Cf):
		case len(letters) < codeLength && strings.ContainsRune(alphabet, r):
			letters = append(letters, byte(r))
		default:
			return "", false
		}
	}
	if len(letters) < codeLength {
		return "", false
	}
	return withDash(letters), true
}
