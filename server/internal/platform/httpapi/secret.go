package httpapi

import (
	"crypto/sha256"
	"fmt"
)

// HashSecret returns a token or a cookie as it is stored, so that a copy of the database opens nothing.
func HashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }
