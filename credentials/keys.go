package credentials

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// KeySize is the length of an encryption key in bytes.
const KeySize = 32

// ErrUndecryptable means that no listed key opens a user's tokens. It is not a
// revocation: listing the right key mends it, as does a new sign-in.
var ErrUndecryptable = errors.New("no encryption key opens the stored OSM login")

// NewKey returns a random encryption key.
func NewKey() []byte {
	key := make([]byte, KeySize)
	_, _ = rand.Read(key) // It never fails.
	return key
}

// ParseKeys reads keys in base64, of either alphabet and padded or not, with
// commas between them. Its errors never repeat a key.
func ParseKeys(list string) ([][]byte, error) {
	var keys [][]byte
	standard := strings.NewReplacer("-", "+", "_", "/")
	for i, text := range strings.Split(list, ",") {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		key, err := base64.RawStdEncoding.DecodeString(standard.Replace(strings.TrimRight(text, "=")))
		if err != nil || len(key) != KeySize {
			return nil, fmt.Errorf("encryption key %d is not %d bytes in base64; `openssl rand -base64 32` makes one", i+1, KeySize)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, errors.New("no encryption key is given")
	}
	return keys, nil
}

// pair is a user's tokens, and when to replace them.
type pair struct {
	osmclient.Token
	refreshAt time.Time
}

// plaintext is a pair as it is encrypted.
type plaintext struct {
	Access    string `json:"access"`
	Refresh   string `json:"refresh"`
	Expiry    int64  `json:"expiry"`
	RefreshAt int64  `json:"refreshAt"`
}

// keyring seals with its first key, and opens with any.
type keyring []cipher.AEAD

func newKeyring(keys [][]byte) (keyring, error) {
	var ring keyring
	for i, key := range keys {
		if len(key) != KeySize {
			return nil, fmt.Errorf("credentials: key %d has %d bytes, not %d", i+1, len(key), KeySize)
		}
		block, err := aes.NewCipher(key)
		if err != nil {
			return nil, err
		}
		aead, err := cipher.NewGCMWithRandomNonce(block)
		if err != nil {
			return nil, err
		}
		ring = append(ring, aead)
	}
	return ring, nil
}

// binding is the cipher's associated data. With it, tokens that are copied to
// another user's record cannot be decrypted.
func binding(userID int64) []byte { return fmt.Appendf(nil, "patrolsync/credentials/1/%d", userID) }

func (k keyring) seal(userID int64, p pair) []byte {
	plain, _ := json.Marshal(plaintext{ // Strings and numbers always encode.
		p.AccessToken.Reveal(), p.RefreshToken.Reveal(), p.Expiry.UnixMicro(), p.refreshAt.UnixMicro(),
	})
	return k[0].Seal(nil, nil, plain, binding(userID))
}

func (k keyring) open(r Record) (pair, error) {
	for _, key := range k {
		var p plaintext
		if plain, err := key.Open(nil, nil, r.Sealed, binding(r.UserID)); err == nil && json.Unmarshal(plain, &p) == nil {
			return pair{osmclient.Token{
				AccessToken:  osmclient.NewSecret(p.Access),
				RefreshToken: osmclient.NewSecret(p.Refresh),
				Expiry:       time.UnixMicro(p.Expiry),
			}, time.UnixMicro(p.RefreshAt)}, nil
		}
	}
	return pair{}, fmt.Errorf("user %d: %w", r.UserID, ErrUndecryptable)
}
