package board

import (
	"crypto/rand"
	"math/big"
	"strings"
	"unicode"
)

const (
	// alphabet is RFC 8628's: with no vowels a code spells no word, and it has no 0, O, 1 or I to confuse.
	alphabet   = "BCDFGHJKLMNPQRSTVWXZ"
	codeLength = 8
)

// NewCode returns a code for a person to type, as XXXX-XXXX.
func NewCode() string {
	letters := make([]byte, codeLength)
	for i := range letters {
		n, _ := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet)))) // Reading rand.Reader never fails.
		letters[i] = alphabet[n.Int64()]
	}
	return withDash(letters)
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
