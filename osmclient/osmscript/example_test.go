package osmscript_test

import (
	"context"
	"fmt"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmscript"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// Two runs of a script share one token and one budget.
func Example() {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	server := httptest.NewServer(fake)
	defer server.Close()
	dir, err := os.MkdirTemp("", "")
	check(err)
	defer os.RemoveAll(dir)

	for range 2 {
		ctx := context.Background()
		osm, err := osmscript.Open(ctx, osmscript.Config{File: filepath.Join(dir, "osm.json"), OSM: osmclient.Config{
			BaseURL: server.URL, ClientID: osmtest.ClientID, ClientSecret: osmclient.NewSecret(osmtest.ClientSecret),
			Scopes: []string{"section:member:read"},
		}})
		check(err)
		cubs, err := osm.Section("cubs")
		check(err)
		sixes, err := osm.Patrols(ctx, cubs)
		check(err)
		fmt.Println(osm.Profile.Name, "sees", sixes[0].Name, "with", fake.Count(osmclient.EndpointToken), "token")
	}
	// Output:
	// Test Leader sees Blue Six with 1 token
	// Test Leader sees Blue Six with 1 token
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
