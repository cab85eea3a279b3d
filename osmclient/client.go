package osmclient

import (
	"context"
	"time"
)

// Client is the part of OSM's API that keeps patrol scores. No method retries,
// and each returns the reply's [Meta] with an error too. Errors are of type
// [*Error].
type Client interface {
	// Exchange trades the code of a sign-in, with its PKCE verifier, for a token.
	Exchange(ctx context.Context, code, verifier string) (Token, Meta, error)
	// Refresh trades a user's refresh token for a new pair, which ends the old
	// one. If a reply has a new pair and also says that the application is
	// blocked, the pair is returned beside the error, and must still be saved.
	Refresh(ctx context.Context, userID int64, refresh Secret) (Token, Meta, error)
	// Profile reads who the token belongs to. auth.UserID is 0 during sign-in.
	Profile(ctx context.Context, auth Auth) (Profile, Meta, error)
	// Patrols reads a section's patrols, empty ones too, sorted by name.
	Patrols(ctx context.Context, auth Auth, sectionID, termID int64) ([]Patrol, Meta, error)
	// SetPoints overwrites a patrol's total. After an error the write may still
	// have happened, or happen later, unless [NotApplied] says otherwise.
	SetPoints(ctx context.Context, auth Auth, sectionID, patrolID, total int64) (Meta, error)
}

// OwnerAuth is a client that can act as the account that made the application,
// with nobody signing in. [HTTP] is one, and so is a ratelimit.Guard round it.
type OwnerAuth interface {
	// ClientCredentials gets a token by the client-credentials grant. It may have
	// no refresh token: call this again when it ends. userID is not sent. It is
	// the owner's id, whose limits then apply, or 0 until a profile has told it.
	// A refusal is [ErrInvalidClient], and never [ErrRevoked].
	ClientCredentials(ctx context.Context, userID int64) (Token, Meta, error)
}

// Endpoint names one of OSM's endpoints in errors, logs and metrics. See
// [Request.Endpoint] for those that a [Caller] calls.
type Endpoint string

// The endpoints that a [Client] calls.
const (
	EndpointToken     Endpoint = "token" // Exchange, Refresh and ClientCredentials
	EndpointProfile   Endpoint = "profile"
	EndpointPatrols   Endpoint = "patrols"
	EndpointSetPoints Endpoint = "set_points"
)

// Auth is the user on whose behalf a call is made. It is comparable.
type Auth struct {
	// UserID is not sent: it says whose budget the call spends.
	UserID      int64
	AccessToken Secret
}

// Meta is what the status line and headers of a reply said.
type Meta struct {
	// Status is the HTTP status, or 0 if no reply came.
	Status int
	// Budget is nil unless the reply said how many requests are left.
	Budget *Budget
	// Deprecated is the date until which the endpoint works, as OSM wrote it.
	// It is empty if the endpoint is not deprecated.
	Deprecated string
}

// Budget is a user's allowance of requests in the present window.
type Budget struct {
	// Limit is the size of the allowance, or 0 if the reply did not say.
	Limit     int
	Remaining int
	// Reset is when the window ends, or zero if the reply did not say.
	Reset time.Time
}

// Profile is a leader and the sections that OSM lists for them. OSM leaves out
// a section in which the leader lacks a permission that was asked for.
type Profile struct {
	UserID   int64     `json:"userId"`
	Name     string    `json:"name"`
	Sections []Section `json:"sections"`
}

// Section returns the section with that id, if the profile lists it.
func (p Profile) Section(id int64) (Section, bool) {
	for _, section := range p.Sections {
		if section.ID == id {
			return section, true
		}
	}
	return Section{}, false
}

// Section is one troop, pack or colony.
type Section struct {
	ID        int64  `json:"id"`
	Name      string `json:"name"`
	GroupName string `json:"groupName"`
	Type      string `json:"type"`
	Terms     []Term `json:"terms"`
	// GroupID is 0 if OSM gave none, and in a profile that was stored without it.
	GroupID int64 `json:"groupId,omitempty"`
}

// Patrol is a team within a section.
type Patrol struct {
	ID   int64  `json:"id"`
	Name string `json:"name"`
	// Points is the total. It means nothing if PointsUnreadable is set.
	Points int64 `json:"points"`
	// PointsUnreadable says that OSM sent something other than a whole number.
	// Adding to Points and writing the sum would then wipe the real total.
	PointsUnreadable bool `json:"pointsUnreadable,omitempty"`
	// Members is how many people are in it. Lists for people leave out a patrol
	// with none, unless it has just been emptied. Its points can still be written.
	Members int `json:"members"`
}
