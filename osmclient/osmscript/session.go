package osmscript

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // OSM's time zone must load on a machine with no zone files.

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// Session is one person's use of OSM. It is safe for concurrent use.
type Session struct {
	// Profile is the user, with their sections and terms, as [Open] read it.
	Profile osmclient.Profile
	// Guard is the client, for use inside [Session.Do].
	Guard *ratelimit.Guard

	logins *credentials.Manager
	now    func() time.Time
}

// Do calls use with a live token. If OSM calls the token dead, Do refreshes it
// and calls use once more, so use should make a single call.
func (s *Session) Do(ctx context.Context, use func(osmclient.Auth) error) error {
	return s.logins.Do(ctx, s.Profile.UserID, use)
}

// Call calls any endpoint, and decodes the reply into result as osmclient.Caller says.
func (s *Session) Call(ctx context.Context, req osmclient.Request, result any) error {
	return s.Do(ctx, func(auth osmclient.Auth) error {
		_, err := s.Guard.Call(ctx, auth, req, result)
		return err
	})
}

// Patrols reads a section's patrols, empty ones too, sorted by name.
func (s *Session) Patrols(ctx context.Context, section osmclient.Section) (patrols []osmclient.Patrol, err error) {
	zone, err := time.LoadLocation("Europe/London")
	if err != nil {
		return nil, err
	}
	term, ok := section.LatestTerm(s.now(), zone)
	if !ok {
		return nil, fmt.Errorf("no term of %q has started, and OSM shows patrols only for a term", section.Name)
	}
	err = s.Do(ctx, func(auth osmclient.Auth) (err error) {
		patrols, _, err = s.Guard.Patrols(ctx, auth, section.ID, term.ID)
		return err
	})
	return patrols, err
}

// Section finds one of the user's sections by what a person would type: its id,
// its name, or its group's name and then its own, in any case. An empty name
// finds the user's only section. The error lists the choices.
func (s *Session) Section(name string) (osmclient.Section, error) {
	if len(s.Profile.Sections) == 0 {
		return osmclient.Section{}, errors.New("OSM lists no section for this user; it hides those in which they lack any of the scopes that were asked for")
	}
	var found []osmclient.Section
	var choices []string
	typed := plain(name)
	for _, section := range s.Profile.Sections {
		full := section.GroupName + " " + section.Name
		if typed == "" || typed == strconv.FormatInt(section.ID, 10) || typed == plain(section.Name) || typed == plain(full) {
			found = append(found, section)
		}
		choices = append(choices, fmt.Sprintf("%q (%d)", full, section.ID))
	}
	problem := fmt.Sprintf("no section is called %q", name)
	switch {
	case len(found) == 1:
		return found[0], nil
	case typed == "":
		problem = "no section was named"
	case len(found) > 1:
		problem = fmt.Sprintf("%d sections are called %q", len(found), name)
	}
	return osmclient.Section{}, fmt.Errorf("%s; choose from %s", problem, strings.Join(choices, ", "))
}

// plain leaves out the case, the spacing and the shape of apostrophes.
func plain(name string) string {
	return strings.Join(strings.Fields(strings.ToLower(strings.ReplaceAll(name, "’", "'"))), " ")
}
