package doctor

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// What OSM last made of a client's id and secret.
const (
	secretAccepted = "accepted"
	secretRejected = "rejected"
)

const noteTimeout = 2 * time.Second

// secretKey differs for each id and secret, so that correcting them ends a rejection.
// It has too little of their hash to find them by.
func (d Deployment) secretKey() string {
	sum := sha256.Sum256([]byte(d.ClientID + "\x00" + d.ClientSecret.Reveal()))
	return fmt.Sprintf("client-secret:%x", sum[:4])
}

// NoteSecret returns a client that records in db whether OSM accepts the client's
// secret. The doctor and the heartbeat read that, and need not ask OSM themselves.
func (d Deployment) NoteSecret(ctx context.Context, db *sql.DB, client osmclient.Client, log *slog.Logger) (osmclient.Client, error) {
	values, err := sqlkv.New(ctx, db)
	return noting{Client: client, values: values, key: d.secretKey(), log: log.With("component", "watch")}, err
}

type noting struct {
	osmclient.Client
	values kv.Store
	key    string
	log    *slog.Logger
}

func (n noting) Exchange(ctx context.Context, code, verifier string) (osmclient.Token, osmclient.Meta, error) {
	token, meta, err := n.Client.Exchange(ctx, code, verifier)
	n.note(ctx, err)
	return token, meta, err
}

func (n noting) Refresh(ctx context.Context, userID int64, refresh osmclient.Secret) (osmclient.Token, osmclient.Meta, error) {
	token, meta, err := n.Client.Refresh(ctx, userID, refresh)
	n.note(ctx, err)
	return token, meta, err
}

func (n noting) note(ctx context.Context, outcome error) {
	verdict := secretAccepted
	if errors.Is(outcome, osmclient.ErrInvalidClient) {
		verdict = secretRejected
	} else if outcome != nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), noteTimeout)
	defer cancel()
	old, err := n.values.Get(ctx, n.key)
	if err == nil && string(old) != verdict {
		_, err = n.values.CompareAndSwap(ctx, n.key, old, []byte(verdict), 0)
	}
	if err != nil {
		n.log.WarnContext(ctx, "could not record that OSM "+verdict+" the client's secret", "event", "secret_unrecorded", "error", err)
	}
}

// checkSecret reports whether OSM is known to accept the secret, and fails if it is known not to.
func (d *doctor) checkSecret(ctx context.Context, db *sql.DB) (accepted bool, err error) {
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return false, err
	}
	verdict, err := values.Get(ctx, d.cfg.secretKey())
	if string(verdict) == secretRejected {
		err = errors.New("OSM rejects OSM_CLIENT_ID and OSM_CLIENT_SECRET, so nobody can sign in and syncing stops: " +
			"correct them and restart. If you mended the application in OSM instead, sign in to the app")
	}
	return string(verdict) == secretAccepted, err
}

func (d *doctor) reportSecret(ctx context.Context, db *sql.DB) {
	switch accepted, err := d.checkSecret(ctx, db); {
	case d.failed("secret", err):
	case accepted:
		d.ok("secret", "OSM accepted OSM_CLIENT_ID and OSM_CLIENT_SECRET when they were last used")
	default:
		d.warn("secret", "OSM has not yet been shown this OSM_CLIENT_ID and OSM_CLIENT_SECRET: sign in to the app to test them")
		d.inPlainWords("The server's client id and secret have not been tried with OSM yet.", "Sign in to the app in another browser, which tests them.")
	}
}
