package signin

import (
	"errors"
	"net/http"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// ExplainOSM returns the reply for a failed use of a leader's OSM login, or nil
// if the fault is this server's.
func ExplainOSM(err error) *httpapi.Error {
	if until, limited := osmclient.RetryAt(err); limited {
		return httpapi.RateLimited("OSM is limiting requests.", time.Until(until))
	}
	_, fromOSM := errors.AsType[*osmclient.Error](err)
	switch {
	case errors.Is(err, osmclient.ErrBlocked):
		return httpapi.Errorf(http.StatusServiceUnavailable, "service_blocked", "OSM has blocked this application. Whoever runs it must settle that with OSM, and then lift the block.")
	case errors.Is(err, osmclient.ErrRevoked), errors.Is(err, credentials.ErrUndecryptable):
		return httpapi.Errorf(http.StatusForbidden, "auth_revoked", "Your login to OSM has ended. Sign in again.")
	case errors.Is(err, osmclient.ErrInvalidClient):
		return httpapi.Errorf(http.StatusBadGateway, "upstream_error", "OSM does not accept this server's client id and secret. Whoever runs it must correct them.")
	case fromOSM && !errors.Is(err, osmclient.ErrBadReply), errors.Is(err, osmclient.ErrUnavailable):
		return httpapi.Errorf(http.StatusBadGateway, "upstream_error", "OSM is not answering properly. Try again shortly.")
	}
	return nil
}

// Forbidden is the reply about a section that is not the caller's.
func Forbidden() error {
	return httpapi.Errorf(http.StatusForbidden, "forbidden", "This section is not one of yours in OSM. If that has just changed, sign in again.")
}

// CheckSection returns Forbidden unless the section is the leader's.
func CheckSection(account credentials.Account, sectionID int64) error {
	if _, ok := scores.FindSection(account, sectionID); !ok {
		return Forbidden()
	}
	return nil
}
