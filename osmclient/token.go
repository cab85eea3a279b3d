package osmclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"time"
)

// Token is an OAuth pair.
//
// Store one with [MarshalToken], or let a credentials.Manager keep it.
// json.Marshal writes "[redacted]" in the place of both secrets, with no error.
type Token struct {
	AccessToken  Secret
	RefreshToken Secret
	// Expiry is when AccessToken ends.
	Expiry time.Time
}

// storedToken has the field names of x/oauth2's Token, so each reads the other's files.
type storedToken struct {
	AccessToken  string    `json:"access_token"`
	RefreshToken string    `json:"refresh_token,omitempty"`
	Expiry       time.Time `json:"expiry,omitzero"`
}

// MarshalToken returns a token as JSON with its secrets in the clear, to be kept
// where only its user can read it. Save it again after each refresh, since that
// ends the old one.
func MarshalToken(token Token) ([]byte, error) {
	if token.AccessToken.IsZero() {
		return nil, errors.New("osmclient: the token is empty")
	}
	return json.Marshal(storedToken{token.AccessToken.Reveal(), token.RefreshToken.Reveal(), token.Expiry})
}

// UnmarshalToken reads what [MarshalToken] wrote. Its errors never quote data.
func UnmarshalToken(data []byte) (Token, error) {
	if bytes.Contains(data, []byte(redacted)) {
		return Token{}, errors.New("osmclient: this token was saved without its secrets, as json.Marshal does; sign in again, and save it with MarshalToken")
	}
	var stored storedToken
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &stored) != nil || stored.AccessToken == "" {
		return Token{}, errors.New("osmclient: this is not a token that MarshalToken wrote")
	}
	return Token{NewSecret(stored.AccessToken), NewSecret(stored.RefreshToken), stored.Expiry}, nil
}
