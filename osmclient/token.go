package osmclient

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"time"
)

// Token is an OAuth pair.
//
// Store one with [MarshalToken], or let a credentials.Manager keep it.
type Token struct {
	AccessToken  Secret
	RefreshToken Secret
	// Expiry is when AccessToken ends.
	Expiry time.Time
}

// MarshalJSON always fails, since a token that was saved without its secrets would
// lose the login, and one with them could end up in a log.
func (Token) MarshalJSON() ([]byte, error) {
	return nil, errors.New("osmclient: save a token with MarshalToken")
}

// LogValue logs a placeholder.
func (Token) LogValue() slog.Value { return slog.StringValue(redacted) }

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
		return Token{}, errors.New("osmclient: this token was saved without its secrets; sign in again, and save it with MarshalToken")
	}
	var stored storedToken
	if json.Unmarshal(bytes.TrimPrefix(data, []byte("\uFEFF")), &stored) != nil || stored.AccessToken == "" {
		return Token{}, errors.New("osmclient: this is not a token that MarshalToken wrote")
	}
	return Token{NewSecret(stored.AccessToken), NewSecret(stored.RefreshToken), stored.Expiry}, nil
}
