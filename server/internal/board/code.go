package board

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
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
	var random [8]byte
	_, _ = rand.Read(random[:]) // It never fails.
	return codeOf(random[:])
}

// Code returns the invitation's code under a key, or "" if there is no invitation.
func (i Invitation) Code(key []byte) string {
	if i.Seed == "" {
		return i.StoredCode
	}
	mac := hmac.New(sha256.New, key)
	mac.Write([]byte("invitation\x00" + i.Seed))
	return codeOf(mac.Sum(nil))
}

// codeOf spells 64 random bits. That is so many more than a code holds that all codes are as likely.
func codeOf(random []byte) string {
	const base = uint64(len(alphabet))
	n, letters := binary.BigEndian.Uint64(random), make([]byte, codeLength)
	for i := range letters {
		letters[i], n = alphabet[n%base], n/base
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
