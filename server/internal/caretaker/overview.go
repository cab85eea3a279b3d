package caretaker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/leavers"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Server is what a caretaker sees and changes.
type Server struct {
	Contact          string         `json:"contact" doc:"Empty if none has been given."`
	Leaders          []ServerLeader `json:"leaders" doc:"Those who have a login or are named in the history, by name."`
	Groups           []ServerGroup  `json:"groups"`
	GroupsConfigured bool           `json:"groupsConfigured" doc:"OSM_ALLOWED_GROUPS decides the groups, so none can be removed here. With no groups, it allows any."`
	CanDownload      bool           `json:"canDownload" doc:"False with Postgres, which is backed up with its own tools."`
	DownloadedAt     *time.Time     `json:"downloadedAt" doc:"When a backup was last downloaded."`
}

// ServerLeader is a leader who has used the server.
type ServerLeader struct {
	UserID     int64    `json:"userId"`
	Name       string   `json:"name"`
	Sections   []string `json:"sections" doc:"Their sections' names. Empty if their login has gone, as after some weeks away."`
	Caretaker  bool     `json:"caretaker"`
	Removed    bool     `json:"removed"`
	NeedsLogin bool     `json:"needsLogin" doc:"Their login is stored and no longer works."`
	Links      int      `json:"links" doc:"How many links for parents would end with their removal."`
}

// ServerGroup is a group in OSM that is, or was, allowed to sign in.
type ServerGroup struct {
	ID      int64  `json:"id"`
	Name    string `json:"name"`
	Removed bool   `json:"removed"`
}

func (r Routes) overview(ctx context.Context, _ *struct{}) (*httpapi.Body[Server], error) {
	record, err := r.Store.Get(ctx)
	if err != nil {
		return nil, err
	}
	known, err := r.known(ctx)
	if err != nil {
		return nil, err
	}
	admission, err := r.SDK.Groups.Admission(ctx)
	if err != nil {
		return nil, err
	}
	server := Server{Contact: record.Contact, Groups: groupsOf(admission, known), GroupsConfigured: admission.Configured, DownloadedAt: httpapi.Time(record.DownloadedAt)}
	_, server.CanDownload = r.sqlitePath()
	for _, k := range known {
		leader, err := r.toLeader(ctx, k)
		if err != nil {
			return nil, err
		}
		server.Leaders = append(server.Leaders, leader)
	}
	slices.SortStableFunc(server.Leaders, func(a, b ServerLeader) int { return cmp.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)) })
	return httpapi.Reply(server), nil
}

// known returns every leader, with only their sections in the groups that are allowed now.
func (r Routes) known(ctx context.Context) ([]leavers.Known, error) {
	all, err := r.Leaders.All(ctx)
	for _, k := range all {
		if k.Login == nil || k.Removed {
			continue
		}
		var err error
		if k.Login.Sections, err = r.SDK.Groups.Allowed(ctx, k.UserID, k.Login.Sections); err != nil && !errors.Is(err, sdk.ErrOtherGroup) && !errors.Is(err, sdk.ErrRemoved) {
			return nil, err
		}
	}
	return all, err
}

func nameOf(k leavers.Known) string { return cmp.Or(k.Name, fmt.Sprint("Leader ", k.UserID)) }

func (r Routes) toLeader(ctx context.Context, k leavers.Known) (leader ServerLeader, err error) {
	leader = ServerLeader{UserID: k.UserID, Name: nameOf(k), Sections: []string{}, Caretaker: k.Caretaker && !k.Removed, Removed: k.Removed}
	if k.Login == nil || k.Removed {
		return leader, nil
	}
	for _, section := range k.Login.Sections {
		leader.Sections = append(leader.Sections, section.Name)
	}
	if leader.NeedsLogin, err = r.SDK.Logins.NeedsSignIn(ctx, k.UserID); err != nil {
		return leader, err
	}
	links, err := scores.SharedLinks(ctx, r.DB, k.UserID)
	leader.Links = len(links)
	return leader, err
}

// groupsOf names the groups from the stored logins, since nothing else has their names.
func groupsOf(admission sdk.Admission, known []leavers.Known) []ServerGroup {
	names := map[int64]string{}
	for _, k := range known {
		if k.Login != nil {
			for _, section := range k.Login.Sections {
				names[section.GroupID] = section.GroupName
			}
		}
	}
	groups := httpapi.List(admission.Groups, func(id int64) ServerGroup {
		return ServerGroup{ID: id, Name: cmp.Or(names[id], fmt.Sprint("Group ", id))}
	})
	for _, id := range slices.Sorted(maps.Keys(admission.RemovedGroups)) {
		groups = append(groups, ServerGroup{ID: id, Name: admission.RemovedGroups[id], Removed: true})
	}
	return groups
}
