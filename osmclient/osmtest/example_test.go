package osmtest_test

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// A write can land after its caller has given up on it.
func Example() {
	fake := osmtest.New(osmtest.Config{}).AddSample()
	fake.Inject(osmtest.Fault{Effect: osmtest.LateWrite, Endpoint: osmclient.EndpointSetPoints})

	_, err := fake.Client().SetPoints(context.Background(), fake.Auth(osmtest.Leader), osmtest.Scouts, osmtest.Eagles, 5)
	fmt.Println(err)
	fmt.Println(fake.Total(osmtest.Scouts, osmtest.Eagles))
	fake.LandWrites()
	fmt.Println(fake.Total(osmtest.Scouts, osmtest.Eagles))
	// Output:
	// osm set_points: OSM is unavailable: the connection was closed
	// 0
	// 5
}
