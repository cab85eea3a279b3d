package e2e_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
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

type writerFunc func(line string)

func (f writerFunc) Write(p []byte) (int, error) {
	f(string(p))
	return len(p), nil
}

func TestDoctorReadsWhoMaySignInOnce(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Set("OSM_ALLOWED_GROUPS=").Start()
		scouter := replica.SignIn(osmtest.Leader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: writes})
		scouter.Award(eagles, 1).Want(202)
		scouter.AwaitStatuses("failed")
		replica.Stop()

		var cfg app.Config
		require.NoError(t, cli.Load(&cfg, c.Settings))
		var report string
		assert.NoError(t, doctor.Run(t.Context(), cfg.Deployment(), false, writerFunc(func(line string) {
			// The first read is over by this line, and any other would fail.
			if report += line; strings.Contains(line, "opens every login") {
				_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_values SET value = $1 WHERE name = 'allowed-groups'", []byte("?"))
				require.NoError(t, err)
			}
		})))
		assert.Regexp(t, `(?s)opens every login.*only the leaders of \[1001\].*1 failed`, report)
	})
}
