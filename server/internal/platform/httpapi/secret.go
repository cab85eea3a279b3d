package httpapi

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strings"
)

// HashSecret returns a token or a cookie as it is stored, so that a copy of the database opens nothing.
func HashSecret(secret string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(secret))) }

// Bearer returns a request's bearer token, or "" if it has none.
func Bearer(r *http.Request) string {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		return ""
	}
	return strings.TrimSpace(token)
}
