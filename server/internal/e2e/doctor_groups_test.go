package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestDoctorWarnsWhenEveryGroupSeenIsLockedOut(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const sectionsID = "--osm-allowed-groups=9001"
		replica := c.Start()
		assert.Regexp(t, `(?m)^ok +groups +none seen yet`, run(t, 0, c.Settings, "doctor", sectionsID))
		replica.SignIn(osmtest.Leader)
		assert.Regexp(t, `seen 1001 .*not allowed\nwarn +groups .*locked out`, run(t, 0, c.Settings, "doctor", sectionsID))
	})
}
