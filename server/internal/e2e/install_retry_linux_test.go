package e2e_test

import (
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestInstallTakesAnotherPortAndProxyAfterAFailedFirstRun(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	takenPort := strings.TrimPrefix(taken.Addr().String(), "127.0.0.1:")
	failed := m.install(1, m.answers(), "--port="+takenPort)
	assert.Contains(t, failed, "run this again with --port")
	assert.NotContains(t, failed, "put it back", "no key has been lost")

	// The helper gives the free port on every run.
	assert.Regexp(t, `(?s)port is now `+m.port+`.*\nok +reachable `, m.install(0, "", "--tunnel"))
	assert.Equal(t, "LISTEN_ADDR=127.0.0.1:"+m.port+"\n640\n", m.shell(`cd "$DESTDIR/etc"; grep LISTEN_ADDR patrolsync.env; stat -c %a patrolsync.env`))
	assert.Equal(t, ":80 {\n\tfile_server\n}\n", m.read("etc/caddy/Caddyfile"))
	assert.NoFileExists(t, m.root+"/etc/caddy/patrolsync.caddy")
	giveEagles(m.signIn(), 5).Want(200)

	m.install(0, "", "--caddy", "--backed-up")
	assert.Contains(t, m.read("etc/caddy/Caddyfile"), "\nimport ")
	assert.Contains(t, m.read("etc/caddy/patrolsync.caddy"), "127.0.0.1 "+m.port)
}
