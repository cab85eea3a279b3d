package caretaker

import (
	"cmp"
	"context"
	"net/http"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func (r Routes) registerPeople(api huma.API) {
	const noLeader, noGroup = "`not_found`: the server knows no such leader.", "`not_found`: the group has never been allowed here."
	register(api, http.MethodPut, "/caretakers/{userId}", "addCaretaker", "Let a leader look after the server too",
		httpapi.Errors{404: noLeader, 409: "`conflict`: the leader has been removed."}, r.aboutLeader("caretaker_added", r.addCaretaker))
	register(api, http.MethodDelete, "/caretakers/{userId}", "dropCaretaker", "Stop a leader, or the caller, looking after the server",
		httpapi.Errors{404: noLeader, 409: "`conflict`: nobody who has been seen lately would be left."}, r.aboutLeader("caretaker_dropped", r.dropCaretaker))
	register(api, http.MethodDelete, "/leaders/{userId}", "removeLeader", "Keep a leader out, and end their sessions, passes and links",
		httpapi.Errors{404: noLeader, 409: "`conflict`: the leader is the caller."}, r.aboutLeader("leader_removed", r.removeLeader))
	register(api, http.MethodPut, "/leaders/{userId}", "readmitLeader", "Let a removed leader sign in again",
		httpapi.Errors{404: noLeader}, r.aboutLeader("leader_readmitted", r.readmitLeader))
	register(api, http.MethodDelete, "/groups/{groupId}", "removeGroup", "Keep a group's leaders out",
		httpapi.Errors{404: noGroup, 409: "`conflict`: the caller has no other group, or OSM_ALLOWED_GROUPS decides the groups."}, r.aboutGroup("group_removed", r.removeGroup))
	register(api, http.MethodPut, "/groups/{groupId}", "readmitGroup", "Let a removed group's leaders sign in again",
		httpapi.Errors{404: noGroup}, r.aboutGroup("group_readmitted", r.readmitGroup))
}

type oneLeader struct {
	UserID int64 `path:"userId" doc:"The leader's id in OSM."`
}

// aboutLeader returns a handler that finds the path's leader, makes a change in the name of the caller, and logs it as event.
func (r Routes) aboutLeader(event string, change func(ctx context.Context, by int64, leader leavers.Known) error) func(context.Context, *oneLeader) (*struct{}, error) {
	return func(ctx context.Context, in *oneLeader) (*struct{}, error) {
		leader, found, err := r.Leaders.Find(ctx, in.UserID)
		if !found {
			return nil, cmp.Or[error](err, httpapi.NotFound("leader"))
		}
		// A phone that loses its signal must not leave a removal half done.
		if err := change(context.WithoutCancel(ctx), scores.LeaderOf(ctx).UserID, leader); err != nil {
			return nil, err
		}
		r.log(ctx, event, "a caretaker changed what a leader may do", "user_id", leader.UserID)
		return nil, nil
	}
}

func (r Routes) addCaretaker(ctx context.Context, by int64, leader leavers.Known) error {
	if leader.Removed {
		return conflict("%s has been removed. Let them back in first.", nameOf(leader))
	}
	return r.Store.Add(ctx, by, leader.UserID, nameOf(leader))
}

func (r Routes) dropCaretaker(ctx context.Context, by int64, leader leavers.Known) error {
	if leader.UserID == by {
		if err := r.checkSuccessor(ctx, by); err != nil {
			return err
		}
	}
	return r.Store.Drop(ctx, by, leader.UserID)
}

// checkSuccessor refuses if every other caretaker may have left the group, since only a command could then name another.
func (r Routes) checkSuccessor(ctx context.Context, leaving int64) error {
	known, err := r.known(ctx)
	others := slices.DeleteFunc(known, func(k leavers.Known) bool { return !k.Caretaker || k.Removed || k.UserID == leaving })
	if len(others) == 0 || slices.ContainsFunc(others, func(k leavers.Known) bool { return k.Login != nil && len(k.Login.Sections) > 0 }) {
		return err
	}
	return conflict("%s has not been seen lately, so you still look after the server. Ask them to sign in, then try again.", nameOf(others[0]))
}

func (r Routes) removeLeader(ctx context.Context, by int64, leader leavers.Known) error {
	if leader.UserID == by {
		return conflict("You cannot remove yourself. Hand the server over, and ask that leader to remove you.")
	}
	// This comes first, so that of two caretakers who remove each other at once, one stays.
	if err := r.Store.Drop(ctx, by, leader.UserID); err != nil {
		return err
	}
	return r.Leaders.Remove(ctx, leader.UserID, nameOf(leader))
}

func (r Routes) readmitLeader(ctx context.Context, _ int64, leader leavers.Known) error {
	return r.SDK.Groups.ReadmitUser(ctx, leader.UserID)
}

type oneGroup struct {
	GroupID int64 `path:"groupId" doc:"The group's id in OSM."`
}

// aboutGroup is aboutLeader for a group.
func (r Routes) aboutGroup(event string, change func(context.Context, ServerGroup) error) func(context.Context, *oneGroup) (*struct{}, error) {
	return func(ctx context.Context, in *oneGroup) (*struct{}, error) {
		server, err := r.overview(ctx, nil)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(server.Body.Groups, func(g ServerGroup) bool { return g.ID == in.GroupID })
		if i < 0 {
			return nil, httpapi.NotFound("group")
		}
		if err := change(ctx, server.Body.Groups[i]); err != nil {
			return nil, err
		}
		// Sockets, links and boards check their leaders again.
		r.Events.Publish(push.Event{Kind: push.Missed})
		r.log(ctx, event, "a caretaker changed which groups may sign in", "group_id", in.GroupID)
		return nil, nil
	}
}

func (r Routes) removeGroup(ctx context.Context, group ServerGroup) error {
	if !slices.ContainsFunc(scores.LeaderOf(ctx).Sections, func(s osmclient.Section) bool { return s.GroupID != group.ID }) {
		return conflict("%s is your only group here, so removing it would lock you out.", group.Name)
	}
	return r.SDK.Groups.RemoveGroup(ctx, group.ID, group.Name)
}

func (r Routes) readmitGroup(ctx context.Context, group ServerGroup) error {
	return r.SDK.Groups.ReadmitGroup(ctx, group.ID)
}
