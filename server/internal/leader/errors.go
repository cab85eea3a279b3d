package leader

import (
	"context"
	"errors"
	"net/http"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// How the operations document their usual errors.
const (
	docInvalid   = "`invalid_request`: the message names the field. Nothing was stored."
	docForbidden = "`forbidden`: the section is not the caller's."
	docNoAward   = "`not_found`: no award has this id."
	docTooLarge  = "`request_too_large`: the body is over 64 KiB."
)

// explain adds to the function of that name what only a section's routes can say: which
// section was refused and, to a helper, which leader must sign in.
func (in InSection) explain(ctx context.Context, err error) error {
	leader := scores.LeaderOf(ctx)
	section := leader.Listed(in.SectionID)
	switch {
	case section.ID != 0 && errors.Is(err, patrolcache.ErrNoAccess):
		return httpapi.Errorf(http.StatusForbidden, "forbidden", "OSM does not let you see the patrols of %s. Ask for that permission in OSM.", section.Name)
	case leader.Pass != nil && (errors.Is(err, osmclient.ErrRevoked) || errors.Is(err, credentials.ErrUndecryptable)):
		return httpapi.Errorf(http.StatusForbidden, "auth_revoked", "OSM has ended the login of %s, who made your pass. Ask them to sign in again.", leader.Name)
	}
	return explain(err)
}

// explain turns a library's error into its reply. One that it does not know becomes a 500.
func explain(err error) error {
	if invalid, ok := errors.AsType[*scoresync.InvalidError](err); ok {
		return httpapi.Invalid("%s", invalid).About(invalid.Field)
	}
	if invalid, ok := errors.AsType[*scores.InvalidError](err); ok {
		return httpapi.Invalid("%s", invalid).About(invalid.Field)
	}
	if deleted, ok := errors.AsType[*scoresync.TeamDeletedError](err); ok {
		return notUndoable(deleted.Error())
	}
	if unsettled, ok := errors.AsType[*scoresync.UnsettledError](err); ok {
		return httpapi.Errorf(http.StatusConflict, "unsettled", "%s", unsettled.Problem)
	}
	if uncertain, ok := errors.AsType[*scoresync.UncertainError](err); ok {
		return httpapi.Errorf(http.StatusConflict, "uncertain", "%s", uncertain)
	}
	switch {
	case errors.Is(err, scoresync.ErrNoStandings):
		return httpapi.Errorf(http.StatusNotFound, "not_found", "This section has no such standings. Another leader may have deleted them.").About("standingsId")
	case errors.Is(err, scoresync.ErrAlreadyReset):
		return httpapi.Errorf(http.StatusConflict, "already_reset", "The scores have been reset already, so nothing was changed.")
	case errors.Is(err, scoresync.ErrTooManyTeams):
		return httpapi.Invalid("You have %d game teams, which is the limit. Delete one first.", scoresync.MaxTeams)
	case errors.Is(err, scoresync.ErrNoTeam):
		return httpapi.NotFound("game team")
	case errors.Is(err, patrolcache.ErrNoAccess), errors.Is(err, scores.ErrForbidden):
		return signin.Forbidden()
	case errors.Is(err, patrolcache.ErrNotInTerm):
		return httpapi.Errorf(http.StatusConflict, "not_in_term", "%s", scoresync.ReasonNoTerm.Message())
	case errors.Is(err, scoresync.ErrKeyReused):
		return httpapi.Errorf(http.StatusUnprocessableEntity, "idempotency_key_reused", "This idempotency key was used for a different request. Give each request a new key.")
	case errors.Is(err, scoresync.ErrNotFound):
		return httpapi.NotFound("award").About("awardId")
	case errors.Is(err, scoresync.ErrNotOwn):
		return httpapi.Errorf(http.StatusForbidden, "forbidden", "A helper can undo only their own awards. Ask a leader.")
	case errors.Is(err, scoresync.ErrBeforeReset):
		return notUndoable("A reset of the scores cannot be undone, and nor can an award from before it.")
	case errors.Is(err, scoresync.ErrNotUndoable):
		return notUndoable("An undo or a correction cannot be undone. Award the points instead.")
	}
	if reply := signin.ExplainOSM(err); reply != nil {
		return reply
	}
	return err
}

// notUndoable is the reply about an award that cannot be undone.
func notUndoable(why string) error {
	return httpapi.Errorf(http.StatusConflict, "not_undoable", "%s", why)
}
