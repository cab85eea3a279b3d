package credentials_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// A dead token is renewed without the caller's help. A revoked login is not.
func Example() {
	ctx := context.Background()
	fake := osmtest.New(osmtest.Config{}).AddSample()
	client := fake.Client()
	logins, err := credentials.New(credentials.Config{Store: memcreds.New(), OSM: client, Keys: [][]byte{credentials.NewKey()}})
	if err != nil {
		log.Fatal(err)
	}
	if err := logins.SignIn(ctx, fake.Token(osmtest.Leader), fake.Profile(osmtest.Leader)); err != nil {
		log.Fatal(err)
	}
	read := func(auth osmclient.Auth) error {
		_, _, err := client.Patrols(ctx, auth, osmtest.Scouts, osmtest.ScoutsTerm)
		return err
	}

	fake.ExpireTokens(osmtest.Leader)
	fmt.Println(logins.Do(ctx, osmtest.Leader, read))
	fake.Revoke(osmtest.Leader)
	fmt.Println(errors.Is(logins.Do(ctx, osmtest.Leader, read), osmclient.ErrRevoked))
	// Output:
	// <nil>
	// true
}
