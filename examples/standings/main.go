// Standings prints a section's patrols, with the highest total first:
//
//	OSM_BASE_URL=… OSM_CLIENT_ID=… OSM_CLIENT_SECRET=… standings Scouts
//
// It acts as the account that made the application. To sign in through a browser
// instead, set OSM_REDIRECT_URL to the application's https redirect URI, and paste the
// address at which the browser ends. The login is kept in osm-login.json, in the
// working directory.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"os"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmscript"
)

func main() {
	ctx := context.Background()
	osm, err := osmscript.Open(ctx, osmscript.Config{File: "osm-login.json", OSM: osmclient.Config{
		BaseURL: os.Getenv("OSM_BASE_URL"), RedirectURL: os.Getenv("OSM_REDIRECT_URL"),
		ClientID: os.Getenv("OSM_CLIENT_ID"), ClientSecret: osmclient.NewSecret(os.Getenv("OSM_CLIENT_SECRET")),
		Scopes: []string{"section:member:read"},
	}})
	check(err)
	section, err := osm.Section(strings.Join(os.Args[1:], " "))
	check(err)
	patrols, err := osm.Patrols(ctx, section)
	check(err)
	printTable(patrols)
}

func printTable(patrols []osmclient.Patrol) {
	slices.SortStableFunc(patrols, func(a, b osmclient.Patrol) int { return cmp.Compare(b.Points, a.Points) })
	for _, patrol := range patrols {
		switch {
		case patrol.Members == 0: // OSM keeps patrols that nobody is in.
		case patrol.PointsUnreadable:
			fmt.Printf("%5s  %s\n", "?", patrol.Name)
		default:
			fmt.Printf("%5d  %s\n", patrol.Points, patrol.Name)
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
