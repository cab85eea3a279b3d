// Package leavers lists a server's leaders, removes one, or erases one from every table that names them.
package leavers

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// admittedFor is several times as long as a server takes to store an award that it has admitted.
const admittedFor = 2 * time.Second

// eraser deletes one kind of thing that a leader has, and reports whether they had any. It can be repeated.
type eraser func(ctx context.Context, db *bun.DB, userID int64) (bool, error)

// Leavers finds and erases leaders, while any number of servers run. It needs neither
// the encryption key nor Redis, which holds no name and no token.
type Leavers struct {
	db     *bun.DB
	ledger scoresync.Ledger
	events *push.Bus
	groups *sdk.Groups
	care   care.Store

	Logins credentials.Store
	// Drain waits for the requests that servers have already admitted.
	Drain func(context.Context) error
}

// New returns the leavers of a migrated database.
func New(ctx context.Context, db *sql.DB) (l Leavers, err error) {
	if l.db, err = sqldb.Wrap(ctx, db); err != nil {
		return l, err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return l, err
	}
	l.Drain = func(ctx context.Context) error { return backoff.Sleep(ctx, admittedFor) }
	var errs [5]error
	l.ledger, errs[0] = sqlledger.New(ctx, db, store)
	l.Logins, errs[1] = sqlcreds.New(ctx, db)
	l.events, errs[2] = push.NewBus(ctx, l.db, nil, slog.New(slog.DiscardHandler))
	l.groups, errs[3] = sdk.StoredGroups(ctx, db)
	l.care, errs[4] = care.New(ctx, db)
	return l, errors.Join(errs[:]...)
}

// Within returns the leavers for use inside a running server, which announce changes on its bus.
func (l Leavers) Within(events *push.Bus) Leavers {
	l.events = events
	return l
}

// Remove keeps a leader out until they are readmitted, ends their sessions, passes and links,
// and takes them off the boards. It can be repeated. Their login stays for the awards
// that still need it, and then goes as any unused one does.
func (l Leavers) Remove(ctx context.Context, userID int64, name string) error {
	if err := l.groups.RemoveUser(ctx, userID, name); err != nil {
		return err
	}
	defer l.events.Publish(push.Event{Kind: push.Missed})
	_, err := l.erase(ctx, userID, signin.ForgetSessions, scores.ForgetPasses, scores.ForgetLinks, l.forgetBoards)
	return err
}

// Forget erases a leader. If it is refused or interrupted, it can be run again. Without
// endLinks, it is refused while parents have a link of the leader's.
//
// An award needs its leader's login to reach OSM, so the steps go in an order
// that leaves the login in place for any award that arrives meanwhile.
func (l Leavers) Forget(ctx context.Context, userID int64, endLinks bool) error {
	if err := scoresync.CheckForget(ctx, l.ledger, userID); err != nil {
		return explainUnsynced(err, userID, "Nothing was changed.")
	}
	if !endLinks {
		if err := l.checkLinks(ctx, userID); err != nil {
			return err
		}
	}
	defer sdk.OutdateCopies(ctx, l.db.DB)
	// The bus outlasts ctx, so that the running servers also hear of what an interrupted run has erased.
	var announcing sync.WaitGroup
	defer announcing.Wait()
	busCtx, stop := context.WithCancel(context.WithoutCancel(ctx))
	defer stop()
	announcing.Go(func() { _ = l.events.Run(busCtx) })
	// Sockets, links, boards and the history on leaders' screens may all have changed.
	defer l.events.Publish(push.Event{Kind: push.Missed})
	hadAccess, err := l.erase(ctx, userID, signin.ForgetSessions, scores.ForgetPasses)
	if err == nil && hadAccess {
		l.events.Publish(push.Event{Kind: push.Missed})
		err = l.Drain(ctx)
	}
	if err != nil {
		return err
	}
	hadLogin, err := l.forgetLoginAndName(ctx, userID)
	if err != nil {
		return explainUnsynced(err, userID, "They arrived just now. The leader has been signed out and their passes ended, but their login is kept so that these can sync.")
	}
	// Access comes again, for a pass that one of the last requests made.
	hadData, err := l.erase(ctx, userID, signin.ForgetSessions, scores.ForgetPasses, scores.ForgetLinks, l.forgetBoards, scores.ForgetGames, l.forgetRoles)
	if err != nil {
		return err
	}
	if err := operate.Scrub(ctx, l.db); err != nil {
		return fmt.Errorf("the leader is forgotten, but the database's file may still hold their name, so run this again: %w", err)
	}
	if hadAccess || hadLogin || hadData {
		return nil
	}
	names, err := scoresync.LeaderNames(ctx, l.ledger)
	if _, known := names[userID]; err == nil && !known {
		return fmt.Errorf("nothing is stored about user %d: the id is wrong, or they have been forgotten already. `patrolsync leaders` lists the ids", userID)
	}
	return err
}

// checkLinks lists the links that would stop working with the leader's login, if there are any.
func (l Leavers) checkLinks(ctx context.Context, userID int64) error {
	links, err := scores.SharedLinks(ctx, l.db, userID)
	if len(links) == 0 {
		return err
	}
	var list strings.Builder
	for _, link := range links {
		fmt.Fprintf(&list, "  %q in section %d, made %s\n", link.Name, link.SectionID, time.UnixMicro(link.CreatedAt).UTC().Format(time.DateOnly))
	}
	return fmt.Errorf("user %d has links for parents that would stop working, so they were not forgotten:\n%sNothing was changed.\n"+
		"Any other leader of the section can take a link over, or end it, in the app's Settings. Then run this again. To end them all now, add --end-links", userID, list.String())
}

func (l Leavers) forgetBoards(ctx context.Context, db *bun.DB, userID int64) (bool, error) {
	return board.NewStore(db, l.events).Forget(ctx, userID)
}

// forgetRoles keeps the id of a removed leader, who would otherwise be let in again.
func (l Leavers) forgetRoles(ctx context.Context, _ *bun.DB, userID int64) (bool, error) {
	admission, err := l.groups.Admission(ctx)
	if err != nil {
		return false, err
	}
	if _, removed := admission.RemovedUsers[userID]; removed {
		err = l.groups.RemoveUser(ctx, userID, scoresync.ForgottenName)
		_, careErr := l.care.Forget(ctx, userID)
		return true, errors.Join(err, careErr)
	}
	return l.care.Forget(ctx, userID)
}

func (l Leavers) erase(ctx context.Context, userID int64, erasers ...eraser) (found bool, err error) {
	for _, erase := range erasers {
		had, err := erase(ctx, l.db, userID)
		if found = found || had; err != nil {
			return found, err
		}
	}
	return found, nil
}

// forgetLoginAndName deletes the login before the name, since no award is accepted without
// one. It puts the login back if an award got in between, and reports whether there was one.
func (l Leavers) forgetLoginAndName(ctx context.Context, userID int64) (hadLogin bool, err error) {
	if err := scoresync.CheckForget(ctx, l.ledger, userID); err != nil {
		return false, err
	}
	var login credentials.Record
	// A server that refreshes the token meanwhile changes its version.
	for !hadLogin && err == nil {
		if login, err = l.Logins.Get(ctx, userID); err == nil {
			hadLogin, err = l.Logins.Delete(ctx, userID, login.Version)
		}
	}
	if err != nil && !errors.Is(err, credentials.ErrNotFound) {
		return false, err
	}
	if err = scoresync.Forget(ctx, l.ledger, userID); err != nil && hadLogin {
		_, putErr := l.Logins.Put(context.WithoutCancel(ctx), login, 0)
		return true, cmp.Or(putErr, err)
	}
	return hadLogin, err
}

// explainUnsynced lists the awards of a refusal, and returns any other error as it is.
func explainUnsynced(err error, userID int64, outcome string) error {
	refusal, ok := errors.AsType[*scoresync.UnsyncedError](err)
	if !ok {
		return err
	}
	var list strings.Builder
	for _, a := range refusal.Awards {
		status := string(a.Status)
		if a.Undo.Waiting {
			status += ", with an undo waiting"
		}
		patrol := cmp.Or(a.PatrolName, fmt.Sprint("patrol ", a.PatrolID))
		// Names come from OSM, so they are quoted to keep control codes out of the terminal.
		fmt.Fprintf(&list, "  %+d to %q in section %d, made %s: %s (%s)\n", a.Points, patrol, a.SectionID, a.MadeAt.UTC().Format("2006-01-02 15:04 UTC"), status, a.ID)
	}
	return fmt.Errorf("user %d has unsynced awards, so they were not forgotten:\n%s%s\n"+
		"Wait for those that are pending. Any leader of the section can settle or undo the others in the app. Then run this again", userID, list.String(), outcome)
}
