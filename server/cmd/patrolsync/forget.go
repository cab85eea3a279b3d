package main

import (
	"context"
	"fmt"
	"strconv"
	"strings"

	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
)

type leadersCommand struct {
	app.Database `embed:""`
}

func (l *leadersCommand) Run(ctx context.Context, c console) error {
	return withLeavers(ctx, l.Database, func(all leavers.Leavers) error { return all.List(ctx, c.out) })
}

// oneLeader is the argument of a command about a leader.
type oneLeader struct {
	UserID string `arg:"" name:"user-id" help:"The leader's id in OSM, as the leaders command lists it."`
}

func (o oneLeader) id() (int64, error) {
	userID, err := strconv.ParseInt(strings.TrimSpace(o.UserID), 10, 64)
	if err != nil || userID <= 0 {
		return 0, fmt.Errorf("%q is not a user id, which is a number such as 4101. `patrolsync leaders` lists them", o.UserID)
	}
	return userID, nil
}

type caretakerCommand struct {
	Leader       oneLeader `embed:""`
	app.Database `embed:""`
}

func (k *caretakerCommand) Run(ctx context.Context, c console) error {
	userID, err := k.Leader.id()
	if err != nil {
		return err
	}
	return withLeavers(ctx, k.Database, func(all leavers.Leavers) error {
		name, err := all.Appoint(ctx, userID)
		if err == nil {
			_, err = fmt.Fprintf(c.out, "%q now looks after the server. In their app, it is under Settings.\n", name)
		}
		return err
	})
}

type forgetCommand struct {
	Leader       oneLeader `embed:""`
	EndLinks     bool      `help:"End the leader's links for parents, rather than wait for another leader to take them over."`
	app.Database `embed:""`
}

func (f *forgetCommand) Run(ctx context.Context, c console) error {
	userID, err := f.Leader.id()
	if err != nil {
		return err
	}
	if err := withLeavers(ctx, f.Database, func(all leavers.Leavers) error { return all.Forget(ctx, userID, f.EndLinks) }); err != nil {
		return err
	}
	_, err = fmt.Fprintf(c.out, "Forgot user %d. Their sessions, passes, links, game teams and OSM login are gone, and the history no longer names them.\n"+
		"Their sections' boards stay paired. Backups still hold what they held, and the leader can sign in again unless OSM stops them or they were removed in the app.\n", userID)
	return err
}

func withLeavers(ctx context.Context, settings app.Database, use func(leavers.Leavers) error) error {
	db, err := openAndMigrate(ctx, settings)
	if err != nil {
		return err
	}
	defer db.Close()
	all, err := leavers.New(ctx, db)
	if err != nil {
		return err
	}
	return use(all)
}
