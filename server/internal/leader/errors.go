package leader

import (
	"errors"
	"net/http"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// How the operations document their usual errors.
const (
	docInvalid   = "`invalid_request`: the message names the field. Nothing was stored."
	docForbidden = "`forbidden`: the section is not the caller's."
	docTooLarge  = "`request_too_large`: the body is over 64 KiB."
)

// explain turns a library's error into its reply. One that it does not know becomes a 500.
func explain(err error) error {
	if invalid, ok := errors.AsType[*scoresync.InvalidError](err); ok {
		return httpapi.Invalid("%s", invalid)
	}
	switch {
	case errors.Is(err, patrolcache.ErrNoAccess):
		return scores.Forbidden()
	case errors.Is(err, patrolcache.ErrNotInTerm):
		return httpapi.Errorf(http.StatusConflict, "not_in_term", "%s", scoresync.ReasonNoTerm.Message())
	case errors.Is(err, scoresync.ErrKeyReused):
		return httpapi.Errorf(http.StatusUnprocessableEntity, "idempotency_key_reused", "This idempotency key was used for other awards or another section. Give each submission a new key.")
	case errors.Is(err, scoresync.ErrNotFound):
		return httpapi.NotFound("award")
	case errors.Is(err, scoresync.ErrAlreadyResolved):
		return httpapi.Errorf(http.StatusConflict, "already_resolved", "The award has moved on, or another leader has answered. Look at it again.")
	}
	if reply := scores.ExplainOSM(err); reply != nil {
		return reply
	}
	return err
}
