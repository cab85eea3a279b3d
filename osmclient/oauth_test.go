package osmclient_test

import (
	"encoding/json"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

func TestScopesAreCleanedAndChecked(t *testing.T) {
	cfg := osmtest.New(osmtest.Config{}).ClientConfig("http://osm.invalid")
	asked := func() string {
		page, err := url.Parse(newClient(t, cfg).AuthCodeURL("state", osmclient.NewVerifier()))
		require.NoError(t, err)
		return page.Query().Get("scope")
	}
	require.Equal(t, "section:member:write", asked())
	cfg.Scopes = []string{" Section:Member:Read, section:finance:admin\r\n", "section:member:read", ""}
	require.Equal(t, "section:finance:admin section:member:read", asked())
	for _, wrong := range []string{"section:events:read", "section:member:admin", "member:read"} {
		cfg.Scopes = []string{wrong}
		_, err := osmclient.New(cfg)
		require.ErrorContains(t, err, `there is no scope "`+wrong+`"`)
	}
}

func TestAReadOnlyToolCannotWrite(t *testing.T) {
	fake := osmtest.NewT(t, osmtest.Config{Owner: osmtest.OtherLeader, TokenLife: time.Minute, Now: func() time.Time { return epoch }}).AddSample()
	cfg := fake.ClientConfig("http://osm.invalid")
	cfg.Transport, cfg.Scopes = fake.Transport(), []string{"section:member:read"}
	client, verifier := newClient(t, cfg), osmclient.NewVerifier()

	back, err := fake.Authorize(client.AuthCodeURL("state", verifier), osmtest.OtherLeader)
	require.NoError(t, err)
	signedIn, _, err := client.Exchange(t.Context(), back.Query().Get("code"), verifier)
	require.NoError(t, err)
	refreshed, _, err := client.Refresh(t.Context(), osmtest.OtherLeader, signedIn.RefreshToken)
	require.NoError(t, err)
	owners, _, err := client.ClientCredentials(t.Context(), 0)
	require.NoError(t, err)
	require.Equal(t, osmclient.Token{AccessToken: owners.AccessToken, Expiry: epoch.Add(time.Minute)}, owners)

	for _, token := range []osmclient.Token{signedIn, refreshed, owners} {
		r := rig{fake, client, osmclient.Auth{AccessToken: token.AccessToken}}
		profile, _, err := client.Profile(t.Context(), r.auth)
		require.NoError(t, err)
		require.EqualValues(t, osmtest.OtherLeader, profile.UserID)
		_, err = r.call(t.Context(), osmclient.EndpointPatrols)
		require.NoError(t, err)
		_, err = r.call(t.Context(), osmclient.EndpointSetPoints)
		require.ErrorIs(t, err, osmclient.ErrForbidden)
	}

	cfg.ClientSecret = osmclient.NewSecret("wrong")
	_, _, err = newClient(t, cfg).ClientCredentials(t.Context(), 0)
	require.ErrorIs(t, err, osmclient.ErrInvalidClient)
}

func TestARefusedGrantSaysWhy(t *testing.T) {
	for _, c := range []struct {
		status     int
		code, want string
	}{
		{400, "unauthorized_client", "the request is not valid (status 400): the application may not use this grant"},
		{400, "unsupported_grant_type", "the request is not valid (status 400): the application may not use this grant"},
		{400, "invalid_scope", "the request is not valid (status 400): the application may not ask for these scopes"},
		{400, "Privatechild", "the request is not valid (status 400)"},
		// No leader has signed in, so none can sign in again.
		{401, "unauthorized_client", "OSM does not accept this application's client id and secret (status 401): the application may not use this grant"},
		{400, "invalid_grant", "OSM does not accept this application's client id and secret (status 400)"},
	} {
		r := answering(t, c.status, `{"error":"`+c.code+`","error_description":"Privatechild"}`)
		_, _, err := r.client.ClientCredentials(t.Context(), 0)
		require.EqualError(t, err, "osm token: "+c.want)
	}
}

func TestStoringAToken(t *testing.T) {
	token := osmclient.Token{AccessToken: osmclient.NewSecret("a"), RefreshToken: osmclient.NewSecret("r"), Expiry: epoch}
	saved, err := osmclient.MarshalToken(token)
	require.NoError(t, err)
	require.JSONEq(t, `{"access_token":"a","refresh_token":"r","expiry":"2026-10-01T19:00:00Z"}`, string(saved))
	for _, file := range []string{string(saved), "\uFEFF" + string(saved) + "\r\n"} {
		got, err := osmclient.UnmarshalToken([]byte(file))
		require.NoError(t, err)
		require.Equal(t, token, got)
	}

	_, err = json.Marshal(struct{ Login osmclient.Token }{token})
	require.ErrorContains(t, err, "save a token with MarshalToken")
	_, err = osmclient.UnmarshalToken([]byte(`{"AccessToken":"[redacted]","RefreshToken":"[redacted]"}`))
	require.ErrorContains(t, err, "save it with MarshalToken")
	for _, file := range []string{"", "{}", `{"access_token":"a","expiry":"hunter2"}`} {
		_, err = osmclient.UnmarshalToken([]byte(file))
		require.EqualError(t, err, "osmclient: this is not a token that MarshalToken wrote")
	}
}
