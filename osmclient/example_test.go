package osmclient_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// Sign a leader in, and read their first section.
func Example() {
	ctx := context.Background()
	fake := osmtest.New(osmtest.Config{}).AddSample()
	server := httptest.NewServer(fake)
	client, err := osmclient.New(osmclient.Config{
		BaseURL:      server.URL,
		ClientID:     osmtest.ClientID,
		ClientSecret: osmclient.NewSecret(osmtest.ClientSecret),
		RedirectURL:  "http://localhost/callback",
	})
	check(err)

	verifier := osmclient.NewVerifier()
	callback, err := fake.Authorize(client.AuthCodeURL("a random state", verifier), osmtest.Leader) // the browser's part
	check(err)
	token, _, err := client.Exchange(ctx, callback.Query().Get("code"), verifier)
	check(err)
	profile, _, err := client.Profile(ctx, osmclient.Auth{AccessToken: token.AccessToken})
	check(err)

	auth := osmclient.Auth{UserID: profile.UserID, AccessToken: token.AccessToken}
	section := profile.Sections[0]
	term, _ := section.LatestTerm(time.Now(), time.UTC)
	patrols, meta, err := client.Patrols(ctx, auth, section.ID, term.ID)
	check(err)
	fmt.Println(auth, patrols[0].Name, patrols[0].Points, meta.Budget.Remaining)
	server.Close()
	// Output: {4101 [redacted]} Eagles 0 998
}

func ExampleNotApplied() {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	for _, effect := range []osmtest.Effect{osmtest.Unreachable, osmtest.RateLimited, osmtest.LostReply} {
		fake.Inject(osmtest.Fault{Effect: effect})
		_, err := fake.Client().SetPoints(context.Background(), fake.Auth(osmtest.Leader), osmtest.Scouts, osmtest.Eagles, 5)
		fmt.Println(effect, osmclient.NotApplied(err))
	}
	// Output:
	// unreachable true
	// rate_limited true
	// lost_reply false
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
