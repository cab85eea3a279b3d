package e2e_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/caretaker"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

func TestADownloadBringsAGroupBackOnABlankMachine(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	c, dir := m.cluster, t.TempDir()
	const standingsPath = "/api/admin/sections/9001/standings"

	// The machine that dies. Its download has one award as unsynced, which then reaches OSM, and lacks another.
	old := c.Start()
	boss := old.SignIn(osmtest.Leader)
	boss.Award(eagles, 5).Want(200)
	boss.With("X-Idempotency-Key", "term").Post(standingsPath, `{"name": "Autumn"}`).Want(201)
	hall, link := boss.Pair(osmtest.Scouts), old.SignIn(osmtest.OtherLeader).MakeLink(osmtest.Scouts)
	old.Stop()
	old = c.Start(httpOnly, noWait)
	boss.On(old).Award(eagles, 20).Want(202)
	download, daily := filepath.Join(dir, "patrolsync-backup (1).db"), filepath.Join(dir, "daily.db")
	content := boss.On(old).Post(caretaker.Path+"/backup", "").Want(200).Body
	require.NoError(t, os.WriteFile(download, []byte(content), 0o600))
	old.Stop()
	old = c.Start()
	boss.On(old).Submit("reply lost", each(100, eagles)...).Want(200)
	old.Stop()
	require.EqualValues(t, 125, c.Total(eagles))
	run(t, 0, c.Settings, "backup", daily)
	// The download is from last term.
	db := testenv.Open(t, "sqlite:"+download)
	_, err := db.Exec("UPDATE patrolsync_credentials SET used_at = used_at - $1", (100 * day).Microseconds())
	require.NoError(t, err)
	require.NoError(t, db.Close())

	require.NoError(t, os.WriteFile(dir+"/half.db", []byte(content[:len(content)/2]), 0o600))
	for file, complaint := range map[string]string{"": "needs the name", dir + "/none.db": "there is no file", dir + "/half.db": "damaged", m.archive + "/install.sh": "no SQLite file"} {
		assert.Contains(t, m.install(1, m.answers(), "--restore", file), complaint)
	}
	assert.Empty(t, m.shell(`find "$DESTDIR" -type f -size +0`))

	m.shell(`touch "$DESTDIR/offline"`)
	m.install(1, m.answers(), "--restore", download)
	m.shell(`rm "$DESTDIR/offline"`)
	assert.Regexp(t, `(?s)\nok +reachable .*Every leader signs in again`, m.install(0, m.answers(), "--restore", download))
	assert.NotContains(t, m.read("journal"), "key_missing")
	address := "http://127.0.0.1:" + m.port
	boss.URL, hall.URL, link.URL = address, address, address
	boss.Get("/api/admin/session").Want(401)

	boss.Client = m.signIn()
	session := boss.Session()
	assert.True(t, session.Care.Caretaker)
	assert.NotNil(t, overview(boss).DownloadedAt, "the file is itself a download")
	assert.Contains(t, boss.Get(standingsPath).Want(200).Body, "Autumn")
	boss.Sending("X-First-Attempt-Age", "600").Submit("reply lost", each(100, eagles)...).Want(202)
	for _, award := range boss.AwaitStatuses("applied", "conflict", "conflict")[:2] {
		boss.Resolve(award, "counted").Want(200)
	}
	boss.Award(eagles, 1).Want(200)
	assert.EqualValues(t, 126, c.Total(eagles))

	hall.Get(servertest.PatrolsPath).WantError(403, "not_confirmed", "")
	boss.Do("PATCH", hall.Path, `{"confirm": true}`).Want(200)
	require.Len(t, session.ToConfirm.Links, 1, "its maker has yet to sign in")
	boss.Post(link.Path+"/confirm", "").Want(204)
	for _, screen := range []servertest.Board{hall, link} {
		servertest.Await(t, "the scores", func() bool { return screen.Get(servertest.PatrolsPath).Status == 200 })
		assert.EqualValues(t, 126, screen.Scores().Patrols[0].Score)
	}

	assert.Contains(t, m.install(0, "", "--restore", download), "restored here already")
	assert.Len(t, servertest.Decode[leader.AwardPage](boss.Get(servertest.AwardsPath).Want(200)).Awards, 4)

	// A daily backup has logins that this machine's key does not open.
	assert.Contains(t, m.install(0, "", "--restore", daily), "The database that was there is in")
	giveEagles(m.signIn(), 1).Want(200)
	assert.EqualValues(t, 127, c.Total(eagles))
}
